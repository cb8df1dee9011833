"""Scores over a whole set. What is undefined, such as the AUC of one class, is left out."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from itertools import accumulate, pairwise
from operator import eq
from types import SimpleNamespace
from typing import Any
from unicodedata import normalize

import numpy as np

from bert_jax.model.linear_fit import as_flags
from bert_jax.tasks.common import intervals
from bert_jax.tasks.labels.names import positive_place
from bert_jax.text.scored_words import answer_rule, rouge_words
from bert_jax.text.tags import entities, tag_scheme

_MOST_CONFUSION_LABELS = 100
_TRUSTED_POSITIVES = 20


def classification_metrics(
    targets: np.ndarray,
    probabilities: np.ndarray,
    labels: Sequence[str],
    label_counts: Sequence[int] = (),
    thresholds: Sequence[float] = (),
) -> dict[str, Any]:
    """`targets` holds classes, or a row of flags for each example.

    Of two classes one is `positive`. `label_counts`, from training, tell which is the rarer.
    """
    from sklearn.metrics import confusion_matrix, roc_auc_score

    classes = np.arange(len(labels))
    multi_label = targets.ndim == 2
    true = as_flags(targets, len(labels))
    thresholds = thresholds or [0.5] * len(labels) if multi_label else ()
    chosen = chosen_labels(probabilities, thresholds)
    counts = _label_counts(true, chosen)
    per_class = {label: _scores(*row) for label, row in zip(labels, counts.tolist(), strict=True)}
    for label, threshold in zip(labels, thresholds, strict=False):
        per_class[label]["threshold"] = threshold
    for place in np.flatnonzero(true.any(0) & ~true.all(0)).tolist():
        auc = roc_auc_score(true[:, place], probabilities[:, place])
        per_class[labels[place]]["auc"] = float(auc)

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
    parts = np.stack([true & chosen, chosen, true], -1)
    metrics["intervals"] = ranges = {
        "accuracy": intervals.of_share(int((true == chosen).all(1).sum()), len(true)),
        "macro_f1": intervals.by_resampling(parts, partial(_macro_f1, of_all=multi_label)),
    }
    ranges["f1"] = (
        intervals.of_f1(parts[:, labels.index(positive)]) if positive else ranges["macro_f1"]
    )
    if multi_label:
        ranges["micro_f1"] = intervals.of_f1(parts.sum(1))
        return metrics | {
            "micro_f1": _scores(*counts.sum(0).tolist())["f1"],
            "per_class": per_class,
        }
    metrics["confidence"] = float(probabilities.max(1).mean())
    if len(labels) <= _MOST_CONFUSION_LABELS:
        matrix = confusion_matrix(targets, probabilities.argmax(1), labels=classes).tolist()
        metrics["confusion"] = {
            label: dict(zip(labels, row, strict=True))
            for label, row in zip(labels, matrix, strict=True)
        }
    return metrics | {"per_class": per_class}


def chosen_labels(probabilities: np.ndarray, thresholds: Sequence[float]) -> np.ndarray:
    """Flags of the labels above their thresholds. Without thresholds, of the likeliest class."""
    if thresholds:
        return probabilities > np.array(thresholds)
    return as_flags(probabilities.argmax(1), probabilities.shape[1])


def best_thresholds(probabilities: np.ndarray, true: np.ndarray) -> tuple[float, ...]:
    """For calibrated probabilities, F1 peaks at a threshold of half that peak.

    The peak is far less noisy than its place. A rare label leans on the peak of all labels.
    """
    tried = np.linspace(0.05, 0.95, 19)
    counts = np.stack([_label_counts(true, probabilities > threshold) for threshold in tried])
    own, overall = intervals.f1_of(counts).max(0), intervals.f1_of(counts.sum(1)).max()
    trust = true.sum(0) / (true.sum(0) + _TRUSTED_POSITIVES)
    peaks = trust * own + (1 - trust) * overall
    return tuple((peaks / 2).clip(0.05).round(3).tolist())


def label_metrics(true: np.ndarray, chosen: np.ndarray, multi_label: bool) -> dict[str, float]:
    """The main figures of `classification_metrics`, from two tables of flags."""
    counts = _label_counts(true, chosen)
    metrics = {
        "accuracy": (true == chosen).all(1).mean(),
        "macro_f1": _macro_f1(counts, multi_label),
    }
    if multi_label:
        metrics["micro_f1"] = intervals.f1_of(counts.sum(0))
    return {name: float(value) for name, value in metrics.items()}


def _label_counts(true: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.stack([(true & chosen).sum(0), chosen.sum(0), true.sum(0)], axis=1)


def _macro_f1(counts: np.ndarray, of_all: bool) -> np.ndarray:
    """Over all labels, or over those that are true or chosen somewhere."""
    return intervals.f1_of(counts).sum(-1) / (counts.any(-1) | of_all).sum(-1)


def regression_metrics(
    targets: np.ndarray, values: np.ndarray, names: Sequence[str]
) -> dict[str, Any]:
    from scipy.stats import pearsonr, rankdata, spearmanr

    per_target = {}
    for name, true, guess in zip(
        names, targets.T.astype(float), values.T.astype(float), strict=True
    ):
        scores = per_target[name] = {"rmse": float(np.sqrt(np.square(true - guess).mean()))}
        if np.ptp(true) and np.ptp(guess):
            scores["pearson"] = float(pearsonr(true, guess).statistic)
            scores["spearman"] = float(spearmanr(true, guess).statistic)
    metrics: dict[str, Any] = _means(list(per_target.values()))
    true, guess = targets.astype(float), values.astype(float)
    metrics["intervals"] = ranges = {
        "rmse": intervals.by_resampling(
            np.square(true - guess), lambda sums: np.sqrt(sums / len(true)).mean(-1), (0, np.inf)
        )
    }
    if all("pearson" in scores for scores in per_target.values()):
        ranges["pearson"] = intervals.of_correlation(true, guess)
        ranges["spearman"] = intervals.of_correlation(
            rankdata(true, axis=0), rankdata(guess, axis=0)
        )
    return metrics | ({"per_target": per_target} if len(names) > 1 else {})


def tagging_metrics(
    true: Sequence[Sequence[str]], guessed: Sequence[Sequence[str]], labels: Sequence[str]
) -> dict[str, Any]:
    pairs = list(zip(true, guessed, strict=True))
    hits = np.array([(sum(map(eq, tags, guesses)), len(tags)) for tags, guesses in pairs])
    ranges = {
        "accuracy": intervals.by_resampling(hits, lambda sums: sums[:, 0] / sums[:, 1].clip(1))
    }
    accuracy = {"accuracy": float(hits[:, 0].sum() / max(1, hits[:, 1].sum())), "intervals": ranges}
    if not (scheme := tag_scheme(labels)):
        return accuracy
    wanted, found = (
        {(*entity, number) for number, tags in enumerate(side) for entity in entities(tags, scheme)}
        for side in (true, guessed)
    )
    tallies = [Counter(entity[0] for entity in side) for side in (wanted & found, found, wanted)]
    owners = ([entity[-1] for entity in side] for side in (wanted & found, found, wanted))
    ranges["f1"] = intervals.of_f1(
        np.stack([np.bincount(np.array(x, int), minlength=len(pairs)) for x in owners], 1)
    )
    kinds = sorted(tallies[1] | tallies[2])
    per_type = {kind: _scores(*(tally[kind] for tally in tallies)) for kind in kinds}
    overall = _scores(*(tally.total() for tally in tallies))
    del overall["support"]
    return (
        accuracy
        | overall
        | {"macro_f1": _means(list(per_type.values())).get("f1", 0.0), "per_type": per_type}
    )


def spacing_metrics(true: Sequence[str], guessed: Sequence[str]) -> dict[str, Any]:
    """Of whole words, and of the places between them."""
    words, boundaries, exact = np.zeros((len(true), 3), int), np.zeros((len(true), 3), int), 0
    for number, texts in enumerate(zip(true, guessed, strict=True)):
        a, b = (list(accumulate(map(len, text.split()), initial=0)) for text in texts)
        words[number] = len({*pairwise(a)} & {*pairwise(b)}), len(b) - 1, len(a) - 1
        boundaries[number] = len({*a[1:-1]} & {*b[1:-1]}), len(b[1:-1]), len(a[1:-1])
        exact += a == b
    whole = _scores(*words.sum(0).tolist())
    del whole["support"]
    return whole | {
        "boundary_f1": _scores(*boundaries.sum(0).tolist())["f1"],
        "exact_match": exact / len(true),
        "intervals": {"f1": intervals.of_f1(words), "boundary_f1": intervals.of_f1(boundaries)},
    }


def answer_metrics(
    true: Sequence[Sequence[str]], guessed: Sequence[str], contexts: Sequence[str] = ()
) -> dict[str, Any]:
    """The best over a question's answers, by the rule for the language of its context."""
    exact, f1 = answer_scores(true, guessed, contexts).T
    ranges = {
        "exact_match": intervals.of_share(int(exact.sum()), len(exact)),
        "f1": intervals.of_mean(f1),
    }
    return {"exact_match": float(exact.mean()), "f1": float(f1.mean()), "intervals": ranges}


def answer_scores(
    true: Sequence[Sequence[str]], guessed: Sequence[str], contexts: Sequence[str]
) -> np.ndarray:
    """For each question, whether it is matched exactly, and its F1."""
    rule_for, scores = cache(answer_rule), []
    contexts = contexts or [" ".join(answers) for answers in true]
    for answers, guess, context in zip(true, guessed, contexts, strict=True):
        rule = rule_for(context)
        found = rule.words(guess)
        options = [words for answer in answers if (words := rule.words(answer))] or [[]]
        exact = float(found in options)
        units = [Counter("".join(x) if rule.by_character else x) for x in (found, *options)]
        scores.append((exact, max(exact, *(_overlap(units[0], other) for other in units[1:]))))
    return np.array(scores)


def text_metrics(true: Sequence[str], guessed: Sequence[str]) -> dict[str, Any]:
    """ROUGE-L is the mean F1 over lower-cased words; chrF is over the whole set."""
    from rouge_score.rouge_scorer import RougeScorer
    from sacrebleu import CHRF

    true, guessed = ([" ".join(normalize("NFC", x).split()) for x in s] for s in (true, guessed))
    # The library's own words are ASCII only.
    words = SimpleNamespace(tokenize=rouge_words)
    rouge, pairs = RougeScorer(["rougeL"], tokenizer=words), list(zip(true, guessed, strict=True))
    exact = sum(a == b for a, b in pairs)
    rouges = np.array([rouge.score(a, b)["rougeL"].fmeasure for a, b in pairs])
    return {
        "exact_match": exact / len(pairs),
        "rouge_l": float(rouges.mean()),
        "chrf": CHRF().corpus_score(guessed, [true]).score / 100,
        "intervals": {
            "exact_match": intervals.of_share(exact, len(pairs)),
            "rouge_l": intervals.of_mean(rouges),
        },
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
