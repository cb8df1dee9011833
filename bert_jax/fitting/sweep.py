"""One config over seeds, rates and folds: a run for each, and what they say together."""

from collections import Counter
from itertools import product
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from bert_jax.config import Amount, Settings, convert, key_types
from bert_jax.errors import UserError
from bert_jax.fitting.dataset import LatestPreparation
from bert_jax.fitting.fit import fit
from bert_jax.fitting.key_checks import check_keys
from bert_jax.rows.folds import parse_fold
from bert_jax.saved.workdir import Workdir
from bert_jax.system.console import say
from bert_jax.system.storage import as_path, optional_json, read_json
from bert_jax.system.writing import write_json
from bert_jax.training.best import lower_is_better

Variant = dict[str, Any]  # the keys in which one run differs from the config
_FOLD, _RATE, _SEED = "data.fold", "train.learning_rate", "train.seed"
_MOST_RUNS, _DOUBTED, _PRINTED = 1000, 50, 10


def variants_of(seeds: str | None, rates: str | None, folds: int | None) -> list[Variant]:
    """Every combination. Runs on the same rows follow each other."""
    values: dict[str, list[Any]] = {}
    if folds is not None:
        if not 2 <= folds <= 100:
            raise UserError(f"--folds is {folds}. It must be from 2 to 100.")
        values[_FOLD] = [f"{number}/{folds}" for number in range(1, folds + 1)]
    if rates:
        values[_RATE] = [convert("A rate", rate, Amount) for rate in rates.split(",")]
    if seeds:
        values[_SEED] = [convert("A seed", x, key_types(Settings)[_SEED]) for x in seeds.split(",")]
    combinations = list(product(*map(dict.fromkeys, values.values())))
    if len(combinations) > _MOST_RUNS:
        raise UserError(f"That makes {len(combinations):,} runs. A sweep has up to {_MOST_RUNS:,}.")
    return [dict(zip(values, chosen, strict=True)) for chosen in combinations]


def sweep(settings: Settings, variants: list[Variant], workdir: str | Path) -> dict[str, Any]:
    """Does whichever runs `workdir` still lacks, and returns what it writes to sweep.json."""
    check_keys(settings.updated(variants[0]))
    root, prepare = as_path(workdir).expanduser(), LatestPreparation()
    by_rate: dict[float | None, list[Workdir]] = {}
    for number, variant in enumerate(variants, 1):
        folder = Workdir(root / _name(variant))
        say(f"Run {number} of {len(variants)}: {folder.path}")
        fit(settings.updated(variant), folder.path, prepare=prepare)
        by_rate.setdefault(variant.get(_RATE), []).append(folder)

    metric = read_json(folder.config)["train"]["metric"] or "loss"
    groups = [_group(runs, metric) for runs in by_rate.values()]
    result: dict[str, Any] = {"metric": metric, "groups": groups}
    best = groups[0]
    if scored := [group for group in groups if "eval" in group]:
        choose = min if lower_is_better(metric) else max
        best = choose(scored, key=lambda group: group["eval"]["mean"])
        result["best_rate"] = best["rate"]
    if _FOLD in variants[0]:
        result["doubted"] = _doubted(list(by_rate.values())[groups.index(best)], variants)
    write_json(root / "sweep.json", result)
    _describe(result)
    return result


def _name(variant: Variant) -> str:
    words = {_FOLD: "fold", _RATE: "rate", _SEED: "seed"}
    return "_".join(f"{words[key]}-{value}".replace("/", "-of-") for key, value in variant.items())


def _group(runs: list[Workdir], metric: str) -> dict[str, Any]:
    """The runs of one learning rate."""
    rate, summaries = (
        read_json(runs[0].config)["train"]["learning_rate"],
        [read_json(run.summary) for run in runs],
    )
    group = {"rate": rate, "runs": [run.path.name for run in runs]}
    for split in ("eval", "test"):
        if scores := [x[split][metric] for x in summaries if metric in x.get(split, ())]:
            deviation = stdev(scores) if len(scores) > 1 else None
            group[split] = {"mean": mean(scores), "deviation": deviation, "scores": scores}
    return group


def _doubted(runs: list[Workdir], variants: list[Variant]) -> list[dict[str, Any]]:
    """The worst mistakes of the models that never saw these rows, by their mean over seeds."""
    seeds = len(runs) // parse_fold(variants[0][_FOLD])[1]
    severities: Counter[tuple] = Counter()
    rows: dict[tuple, dict[str, Any]] = {}
    for run in runs:
        for mistake in optional_json(run.mistakes).get("mistakes", ()):
            row = mistake["where"], mistake["text"]
            severities[row] += mistake["severity"] / seeds
            rows.setdefault(row, mistake)
    return [rows[row] | {"severity": x} for row, x in severities.most_common(_DOUBTED)]


def _describe(result: dict[str, Any]) -> None:
    for group in result["groups"]:
        parts = [
            f"{name} {_mean_and_deviation(group[split])}"
            for split, name in (("eval", "held out"), ("test", "test"))
            if split in group
        ]
        runs = f"at rate {group['rate']:.3g}, over {len(group['runs'])} runs"
        say(f"{result['metric']} {runs}: {', '.join(parts)}")
    if doubted := result.get("doubted"):
        say("The labels that the models doubt most (sweep.json has more):")
        for row in doubted[:_PRINTED]:
            labels = f"labelled {row['expected']!r:.60}, predicted {row['predicted']!r:.60}"
            say(f"  {row['where']}: {row['text']!r:.80} is {labels}")


def _mean_and_deviation(scores: dict[str, Any]) -> str:
    spread = "" if scores["deviation"] is None else f" ± {scores['deviation']:.4f}"
    return f"{scores['mean']:.4f}{spread}"
