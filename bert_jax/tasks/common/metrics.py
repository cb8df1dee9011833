"""Scores over a whole set. What is undefined, such as the AUC of one class, is left out."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from types import SimpleNamespace
from typing import Any
from unicodedata import normalize

import numpy as np

from bert_jax.tasks.labels.names import positive_place
from bert_jax.text.scored_words import answer_rule, rouge_words
from bert_jax.text.tags import entities, tag_scheme

_MOST_CONFUSION_LABELS = 100


def classification_metrics(
    targets: np.ndarray,
    probabilities: np.ndarray,
    labels: Sequence[str],
    label_counts: Sequence[int] = (),
) -> dict[str, Any]:
    """`targets` holds classes, or a row of flags for each example.

    Of two classes one is `positive`. `label_counts`, from training, tell which is the rarer.
    """
    from sklearn.metrics import confusion_matrix, roc_auc_score

    classes = np.arange(len(labels))
    multi_label = targets.ndim == 2
    true = targets if multi_label else targets[:, None] == classes
    chosen = probabilities > 0.5 if multi_label else probabilities.argmax(1)[:, None] == classes
    counts = np.stack([(true & chosen).sum(0), chosen.sum(0), true.sum(0)], axis=1)
    per_class = {label: _scores(*row) for label, row in zip(labels, counts.tolist(), strict=True)}
    for place in np.flatnonzero(true.any(0) & ~true.all(0)).tolist():
        per_class[labels[place]]["auc"] = float(
            roc_auc_score(true[:, place], probabilities[:, place])
        )

    occurring = [
        per_class[labels[place]]
        for place in range(len(labels))
        if multi_label or counts[place].any()
    ]
    macro = _means(occurring)
    positive = None
    if len(labels) == 2 and not multi_label:
        positive = labels[positive_place(labels, label_counts or true.sum(0).tolist())]
    overall = macro if positive is None else per_class[positive]
    metrics: dict[str, Any] = {"accuracy": float((true == chosen).all(1).mean())}
    metrics |= {
        name: overall[name] for name in ("precision", "recall", "f1", "auc") if name in overall
    }
    if positive is not None:
        metrics["positive"] = positive
    metrics["macro_f1"] = macro["f1"]
    if multi_label:
        return metrics | {
            "micro_f1": _scores(*counts.sum(0).tolist())["f1"],
            "per_class": per_class,
        }
    if len(labels) <= _MOST_CONFUSION_LABELS:
        matrix = confusion_matrix(targets, probabilities.argmax(1), labels=classes).tolist()
        metrics["confusion"] = {
            label: dict(zip(labels, row, strict=True))
            for label, row in zip(labels, matrix, strict=True)
        }
    return metrics | {"per_class": per_class}


def regression_metrics(
    targets: np.ndarray, values: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    from scipy.stats import pearsonr, spearmanr

    per_target = {}
    for name, true, guess in zip(
        names, targets.T.astype(float), values.T.astype(float), strict=True
    ):
        scores = per_target[name] = {"rmse": float(np.sqrt(np.square(true - guess).mean()))}
        if np.ptp(true) and np.ptp(guess):
            scores["pearson"] = float(pearsonr(true, guess).statistic)
            scores["spearman"] = float(spearmanr(true, guess).statistic)
    return _means(list(per_target.values())) | (
        {"per_target": per_target} if len(names) > 1 else {}
    )


def tagging_metrics(
    true: Sequence[Sequence[str]], guessed: Sequence[Sequence[str]], labels: Sequence[str]
) -> dict[str, Any]:
    pairs = list(zip(true, guessed, strict=True))
    hits = [a == b for tags, guesses in pairs for a, b in zip(tags, guesses, strict=True)]
    accuracy = {"accuracy": sum(hits) / max(1, len(hits))}
    if not (scheme := tag_scheme(labels)):
        return accuracy
    wanted, found = (
        {(*entity, number) for number, tags in enumerate(side) for entity in entities(tags, scheme)}
        for side in (true, guessed)
    )
    tallies = [Counter(entity[0] for entity in side) for side in (wanted & found, found, wanted)]
    kinds = sorted(tallies[1] | tallies[2])
    per_type = {kind: _scores(*(tally[kind] for tally in tallies)) for kind in kinds}
    overall = _scores(*(tally.total() for tally in tallies))
    del overall["support"]
    return (
        accuracy
        | overall
        | {"macro_f1": _means(list(per_type.values())).get("f1", 0.0), "per_type": per_type}
    )


def spacing_metrics(true: Sequence[str], guessed: Sequence[str]) -> dict[str, float]:
    """Of whole words, and of the places between them."""
    words, boundaries, exact = np.zeros(3, int), np.zeros(3, int), 0
    for texts in zip(true, guessed, strict=True):
        a, b = (list(accumulate(map(len, text.split()), initial=0)) for text in texts)
        words += len({*pairwise(a)} & {*pairwise(b)}), len(b) - 1, len(a) - 1
        boundaries += len({*a[1:-1]} & {*b[1:-1]}), len(b[1:-1]), len(a[1:-1])
        exact += a == b
    whole = _scores(*words.tolist())
    del whole["support"]
    return whole | {
        "boundary_f1": _scores(*boundaries.tolist())["f1"],
        "exact_match": exact / len(true),
    }


def answer_metrics(
    true: Sequence[Sequence[str]], guessed: Sequence[str], contexts: Sequence[str] = ()
) -> dict[str, float]:
    """The best over a question's answers, by the rule for the language of its context."""
    rule_for, scores = cache(answer_rule), []
    contexts = contexts or [" ".join(answers) for answers in true]
    for answers, guess, context in zip(true, guessed, contexts, strict=True):
        rule = rule_for(context)
        found = rule.words(guess)
        options = [words for answer in answers if (words := rule.words(answer))] or [[]]
        exact = float(found in options)
        units = [Counter("".join(x) if rule.by_character else x) for x in (found, *options)]
        scores.append((exact, max(exact, *(_overlap(units[0], other) for other in units[1:]))))
    exact_match, f1 = np.mean(scores, axis=0).tolist()
    return {"exact_match": exact_match, "f1": f1}


def text_metrics(true: Sequence[str], guessed: Sequence[str]) -> dict[str, float]:
    """ROUGE-L is the mean F1 over lower-cased words; chrF is over the whole set."""
    from rouge_score.rouge_scorer import RougeScorer
    from sacrebleu import CHRF

    true, guessed = ([" ".join(normalize("NFC", x).split()) for x in s] for s in (true, guessed))
    # The library's own words are ASCII only.
    words = SimpleNamespace(tokenize=rouge_words)
    rouge, pairs = RougeScorer(["rougeL"], tokenizer=words), list(zip(true, guessed, strict=True))
    return {
        "exact_match": float(np.mean([a == b for a, b in pairs])),
        "rouge_l": float(np.mean([rouge.score(a, b)["rougeL"].fmeasure for a, b in pairs])),
        "chrf": CHRF().corpus_score(guessed, [true]).score / 100,
    }


def _overlap(one: Counter[str], other: Counter[str]) -> float:
    return 2 * (one & other).total() / max(1, one.total() + other.total())


def _scores(right: int, chosen: int, true: int) -> dict[str, float]:
    return {
        "precision": right / max(1, chosen),
        "recall": right / max(1, true),
        "f1": 2 * right / max(1, chosen + true),
        "support": true,
    }


def _means(rows: Sequence[dict[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
