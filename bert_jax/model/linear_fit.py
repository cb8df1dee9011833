"""The best linear layer on fixed vectors, and the temperature that makes its outputs honest.

Dimensions: N vectors, D numbers in each, C outputs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# From logits and targets, both [N, C]: the summed loss, and its gradient for the logits.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]

_PENALTIES = 1000 / 4.0 ** np.arange(-1, 6)
_VALIDATED, _FOLDS = 1000, 5  # Folds are held out in turn, until this many vectors have been.
_WHITENING = 0.1
_NOISE = 1e-4  # A variance below this may be rounding, and must not be magnified.


def as_flags(targets: np.ndarray, width: int) -> np.ndarray:
    """A row of flags for each class number. Targets that are rows already stay as they are."""
    return targets if targets.ndim == 2 else targets[:, None] == np.arange(width)


def softmax_loss(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """A row of targets holds the example's weight at its class."""
    shifted = logits - logits.max(1, keepdims=True)
    chances, weights = np.exp(shifted), targets.sum(1, keepdims=True)
    totals = chances.sum(1, keepdims=True)
    loss = (weights * np.log(totals)).sum(dtype=float) - (targets * shifted).sum(dtype=float)
    return loss, chances * (weights / totals) - targets


def sigmoid_loss(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """A target is 0 for an absent label, and else that label's weight."""
    present = targets > 0
    weights, wrongness = np.where(present, targets, 1), np.where(present, -logits, logits)
    losses = np.logaddexp(0, wrongness)
    slopes = weights * np.exp(wrongness - losses)
    return (weights * losses).sum(dtype=float), np.where(present, -slopes, slopes)


def squared_loss(values: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    errors = values - targets
    return np.square(errors).sum(dtype=float) / 2, errors


def best_temperature(logits: np.ndarray, targets: np.ndarray, loss: Loss) -> float:
    """The divisor of held-out logits with the lowest loss. Few examples move it little from 1."""
    from scipy.optimize import minimize_scalar

    mismatched = np.random.default_rng(0).permutation(targets)

    def cost(logarithm: float) -> float:
        scaled = logits / float(np.exp(logarithm))
        # One further example may be wrong, so that a set without errors does not prove certainty.
        doubt = loss(scaled, mismatched)[0] / len(logits)
        return loss(scaled, targets)[0] + doubt + logarithm**2

    return float(np.exp(minimize_scalar(cost, bounds=(-3, 3), options={"xatol": 0.005}).x))


class Layer(NamedTuple):
    kernel: np.ndarray  # [D, C]
    bias: np.ndarray


def fit_linear(vectors: np.ndarray, targets: np.ndarray, loss: Loss) -> Layer:
    """Cross-validation chooses the penalty on the weights, and their temperature."""
    centre = vectors.mean(0)
    axes, variances = _principal_axes(vectors - centre)
    inputs = np.hstack([(vectors - centre) @ axes, np.ones((len(vectors), 1), np.float32)])
    problem = _Problem(inputs, targets.astype(np.float32), variances, loss)
    import scipy.optimize  # noqa: F401  Its BLAS must be loaded for the limit to reach it.
    from threadpoolctl import threadpool_limits

    # NumPy's and SciPy's threads would spin against each other, and take seven times as long.
    with threadpool_limits(1):
        penalty, temperature, start = _cross_validated(problem)
        weights = problem.solved(penalty, start) / temperature
    kernel = axes @ weights[:-1]
    return Layer(kernel, weights[-1] - centre @ kernel)


def _principal_axes(centred: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes, scaled to a mean variance of 1, and their variances.

    A masked-LM model's vectors vary most in a few directions that say little about a label.
    Whitening helps it and harms an embedder, so there is only a little.
    """
    variances, axes = np.linalg.eigh(centred.T @ centred / len(centred))
    variances = variances.clip(0)
    scales = (variances + 0.1 * variances.mean() + _NOISE) ** (-_WHITENING / 2)
    scales /= np.sqrt(((variances + _NOISE) * scales**2).mean())
    return axes * scales, variances * scales**2


class _Problem(NamedTuple):
    inputs: np.ndarray  # [N, D + 1], uncorrelated; the last is 1
    targets: np.ndarray
    variances: np.ndarray  # [D]
    loss: Loss

    def part(self, chosen: np.ndarray) -> "_Problem":
        return self._replace(inputs=self.inputs[chosen], targets=self.targets[chosen])

    def solved(self, penalty: float, start: np.ndarray) -> np.ndarray:
        from scipy.optimize import minimize

        penalties = np.append(np.full(len(self.variances), penalty), 0.01).astype(np.float32)[
            :, None
        ]
        # In units of its likely curvature, every weight is about as hard to find.
        curvature = 1 if self.loss is squared_loss else 0.3 / start.shape[1]
        curvatures = curvature * len(self.inputs) * np.append(self.variances, 1)[:, None]
        units = ((curvatures + penalties) ** -0.5).astype(np.float32)

        def weights_of(point: np.ndarray) -> np.ndarray:
            return point.reshape(start.shape).astype(np.float32) * units

        def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = weights_of(point)
            loss, slopes = self.loss(self.inputs @ weights, self.targets)
            gradient = (self.inputs.T @ slopes + penalties * weights) * units
            return loss + (penalties * weights**2).sum(dtype=float) / 2, gradient.ravel()

        options = {"maxiter": 60, "ftol": 1e-3, "maxcor": 5}
        first = (start / units).ravel().astype(float)
        return weights_of(minimize(cost, first, jac=True, method="L-BFGS-B", options=options).x)


def _cross_validated(problem: _Problem) -> tuple[float, float, np.ndarray]:
    """Lowers the penalty while that helps. Also gives its temperature, and nearby weights."""
    count = len(problem.inputs)
    folds = np.random.default_rng(0).permutation(count) % _FOLDS
    held = [folds == fold for fold in range(min(_FOLDS, -(-_VALIDATED * _FOLDS // count)))]
    parts = [problem.part(~fold) for fold in held]
    targets = np.concatenate([problem.targets[fold] for fold in held])
    weights = [np.zeros((problem.inputs.shape[1], targets.shape[1]), np.float32)] * len(held)
    lowest, best = np.inf, (_PENALTIES[0], 1.0, weights[0])
    for penalty in _PENALTIES:
        weights = [part.solved(penalty, x) for part, x in zip(parts, weights, strict=True)]
        logits = np.concatenate([problem.inputs[f] @ x for f, x in zip(held, weights, strict=True)])
        temperature = best_temperature(logits, targets, problem.loss)
        loss = problem.loss(logits / temperature, targets)[0]
        if loss > lowest and penalty < 1000:
            break
        if loss < lowest:
            lowest, best = loss, (penalty, temperature, weights[0])
    return best
