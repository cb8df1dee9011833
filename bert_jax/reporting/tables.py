"""Scores, audits and configs as tables. A score's shape decides which table it goes to."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from bert_jax.config import flatten
from bert_jax.reporting.runs import Run

_CONFUSION = "confusion"
_MOST_CONFUSED = 20
_MOST_LABELS = 50


class Grid(NamedTuple):
    columns: list[Any]
    rows: dict[str, list[Any]]  # None where a column lacks the row
    left_out: int = 0  # rows


def scores_table(runs: Sequence[Run]) -> Grid:
    """The single figures. A column is a run's place and a split."""
    return _from_columns(
        {
            (place, split): flatten({name: x for name, x in scores.items() if not _by_label(x)})
            for place, run in enumerate(runs)
            for split, scores in run.scores.items()
        }
    )


def audit_table(runs: Sequence[Run]) -> Grid:
    return _from_columns(
        {
            (place, split): flatten(audit)
            for place, run in enumerate(runs)
            for split, audit in run.audits.items()
        }
    )


def config_table(runs: Sequence[Run]) -> Grid:
    """Without the keys that no run sets."""
    table = _from_columns(
        {
            (place, ""): {key: str(x) for key, x in run.config.items() if x is not None}
            for place, run in enumerate(runs)
        }
    )
    keys = sorted(table.rows, key=lambda key: ("." in key, key))
    return table._replace(rows={key: table.rows[key] for key in keys})


def differences(table: Grid) -> Grid:
    return table._replace(rows={key: row for key, row in table.rows.items() if len({*row}) > 1})


def label_tables(scores: dict[str, Any]) -> dict[str, Grid]:
    return {
        name: _label_table(x) for name, x in scores.items() if _by_label(x) and name != _CONFUSION
    }


def confusion_table(scores: dict[str, Any]) -> Grid:
    """Of many labels, the most confused; then each row ends in the count of all the others."""
    counts = scores.get(_CONFUSION, {})
    errors: Counter[str] = Counter()
    for true, row in counts.items():
        for predicted, count in row.items():
            errors.update(dict.fromkeys((true, predicted), count * (true != predicted)))
    kept = dict(errors.most_common(_MOST_CONFUSED))
    labels = [label for label in counts if label in kept]
    rows = {true: [counts[true][predicted] for predicted in labels] for true in labels}
    if left_out := len(counts) - len(labels):
        rows = {true: [*row, sum(counts[true].values()) - sum(row)] for true, row in rows.items()}
    return Grid(labels, rows, left_out)


def _label_table(scores: dict[str, dict[str, float]]) -> Grid:
    """Of many labels, the most missed. The lowest scores would be those of the rarest."""
    labels = list(scores)
    if len(labels) > _MOST_LABELS:
        labels.sort(key=lambda x: scores[x].get("support", 0) * (scores[x].get("recall", 0) - 1))
        del labels[_MOST_LABELS:]
    names = list(dict.fromkeys(name for label in labels for name in scores[label]))
    rows = {label: [scores[label].get(name) for name in names] for label in labels}
    return Grid(names, rows, len(scores) - len(labels))


def _from_columns(columns: dict[Any, dict[str, Any]]) -> Grid:
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = {name: [column.get(name) for column in columns.values()] for name in names}
    return Grid(list(columns), rows)


def _by_label(score: Any) -> bool:
    return isinstance(score, dict) and any(isinstance(x, dict) for x in score.values())
