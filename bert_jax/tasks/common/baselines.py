"""What a constant and a TF-IDF model score, to show what the encoder adds."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bert_jax.batch import Batch, Examples, concatenate
from bert_jax.model.linear_fit import as_flags
from bert_jax.rows.packing import examples_of
from bert_jax.tasks.common.metrics import label_metrics, regression_metrics

_MOST_CELLS = 5_000_000  # of examples by classes. More would take longer than a few seconds.
Baselines = dict[str, dict[str, float]]


def classification_baselines(rows: Iterable[Batch], held_out: Examples, width: int) -> Baselines:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    train = examples_of(concatenate(list(rows)))
    known, true = (as_flags(part.example_labels["target"], width) for part in (train, held_out))
    multi_label = train.example_labels["target"].ndim == 2
    margins = {"trivial": np.broadcast_to(known.mean(0) - 0.5, true.shape)}
    if known.size <= _MOST_CELLS:
        inputs, unseen = _tf_idf(train, held_out)
        margins["tf_idf"] = found = margins["trivial"] * 1e9  # for labels that never vary
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            for label in np.flatnonzero(known.any(0) & ~known.all(0)):
                model = LinearSVC(dual=True, tol=0.3, max_iter=30, random_state=0)
                found[:, label] = model.fit(inputs, known[:, label]).decision_function(unseen)

    def chosen(margins: np.ndarray) -> np.ndarray:
        """Always the likeliest label, since hardly any text has none."""
        likeliest = as_flags(margins.argmax(1), width)
        return likeliest | (margins > 0) if multi_label else likeliest

    return {name: label_metrics(true, chosen(x), multi_label) for name, x in margins.items()}


def regression_baselines(
    rows: Iterable[Batch], held_out: Examples, names: Sequence[str]
) -> Baselines:
    from sklearn.linear_model import Ridge

    train = examples_of(concatenate(list(rows)))
    known, true = (part.example_labels["target"] for part in (train, held_out))
    inputs, unseen = _tf_idf(train, held_out)
    guesses = {
        "trivial": np.broadcast_to(known.mean(0), true.shape),
        "tf_idf": Ridge().fit(inputs, known).predict(unseen).reshape(true.shape),
    }
    scores = {name: regression_metrics(true, values, names) for name, values in guesses.items()}
    return {name: figures(found) for name, found in scores.items()}


def figures(scores: dict[str, Any]) -> dict[str, float]:
    """Without the tables and counts."""
    return {name: value for name, value in scores.items() if isinstance(value, float)}


def _tf_idf(train: Examples, held_out: Examples) -> tuple[Any, Any]:
    """Of the model's own tokens and of pairs of neighbours, so that no text is read again."""
    from scipy.sparse import coo_matrix
    from sklearn.feature_extraction.text import TfidfTransformer

    ids = np.concatenate([train.ids, held_out.ids]).astype(np.int64)
    lengths, count = np.concatenate([train.lengths, held_out.lengths]), len(train.lengths)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    joined = owners[:-1] == owners[1:]
    pairs = ((ids[:-1] + 1) << 32 | ids[1:])[joined]
    _, columns = np.unique(np.concatenate([ids, pairs]), return_inverse=True)
    rows = np.concatenate([owners, owners[1:][joined]])
    counts = coo_matrix((np.ones(len(rows)), (rows, columns))).tocsr()
    counts = counts[:, counts[:count].getnnz(0) > 0]
    weighting = TfidfTransformer(sublinear_tf=True).fit(counts[:count])
    return weighting.transform(counts[:count]), weighting.transform(counts[count:])
