import jax
import numpy as np
import optax
import pytest
import torch

from bert_jax.errors import UserError
from bert_jax.model.bert import by_path, from_paths
from bert_jax.training.optimizer import OPTIMIZERS, make_optimizer
from tests.regimens import regimen


@pytest.mark.parametrize("name", ["adamw", "adam"])
def test_updates_equal_pytorchs_adamw_without_decay_on_biases(name):
    random = np.random.default_rng(0)
    params = {"kernel": random.standard_normal((3, 4), "f"), "bias": random.standard_normal(4, "f")}
    tensors = {key: torch.tensor(value) for key, value in params.items()}
    groups = [{"params": [tensors["kernel"]], "weight_decay": 0.3}, {"params": [tensors["bias"]]}]
    reference = torch.optim.AdamW(groups, weight_decay=0)
    train = regimen(optimizer=name, learning_rate=0.1, weight_decay=0.3, steps=10)
    transform = make_optimizer(train, {}).transform
    state = transform(0).init(params)
    for step in range(10):
        grads = {key: random.standard_normal(value.shape, "f") for key, value in params.items()}
        updates, state = transform(train.rate_after(step)).update(grads, state, params)
        params = optax.apply_updates(params, updates)
        for group, key in zip(reference.param_groups, ("kernel", "bias"), strict=True):
            group["lr"], tensors[key].grad = train.rate_after(step), torch.tensor(grads[key])
        reference.step()
    for key in params:
        np.testing.assert_allclose(params[key], tensors[key], atol=1e-5)


def nesterov_momentum(grads, beta):
    """With the correction of bias from Dozat's NAdam, which PyTorch's Muon leaves out."""
    steps = len(grads)
    mean = sum((1 - beta) * beta**age * grad for age, grad in enumerate(reversed(grads)))
    return beta * mean / (1 - beta ** (steps + 1)) + (1 - beta) * grads[-1] / (1 - beta**steps)


def muon_direction(grads):
    """Jordan's five Newton-Schulz steps, on the singular values, at the scale of Liu et al."""
    momentum = nesterov_momentum(grads, 0.95)
    left, values, right = np.linalg.svd(momentum / np.linalg.norm(momentum), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return 0.2 * max(momentum.shape) ** 0.5 * (left * values) @ right


def nadam_direction(grads):
    weights = 0.999 ** np.arange(len(grads))[::-1]
    return nesterov_momentum(grads, 0.9) / np.average(np.square(grads), 0, weights) ** 0.5


def test_muon_orthogonalizes_the_layers_matrices_and_leaves_the_rest_to_nadam():
    parts = {
        "encoder/layer_0/intermediate/kernel": ((4, 12), muon_direction),
        "encoder/layer_1/output/kernel": ((12, 4), muon_direction),
        "encoder/layer_1/output/bias": ((4,), nadam_direction),
        "encoder/embeddings/tokens": ((9, 4), nadam_direction),
        "classifier/kernel": ((4, 3), nadam_direction),
    }
    random, steps, decay = np.random.default_rng(0), 4, 0.3
    start = {path: random.standard_normal(shape, "f") for path, (shape, _) in parts.items()}
    grads = {path: random.standard_normal((steps, *x.shape), "f") for path, x in start.items()}

    train = regimen(optimizer="muon", learning_rate=0.1, weight_decay=decay, steps=steps)
    ours, params = make_optimizer(train, {}), from_paths(start)
    state = ours.transform(0).init(params)
    update = jax.jit(lambda rate, *given: ours.transform(rate).update(*given))
    for step in range(steps):
        with jax.default_matmul_precision("highest"):
            latest = from_paths({path: grads[path][step] for path in parts})
            updates, state = update(train.rate_after(step), latest, state, params)
        params = optax.apply_updates(params, updates)

    for path, (shape, direction) in parts.items():
        expected, own_decay = start[path], decay if len(shape) == 2 else 0
        for step in range(steps):
            change = direction(grads[path][: step + 1]) + own_decay * expected
            expected = expected - train.rate_after(step) * change
        np.testing.assert_allclose(by_path(params)[path], expected, atol=1e-5, err_msg=path)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_steps_against_the_gradient(name):
    params = {"kernel": np.ones((2, 2), "f")}
    transform = make_optimizer(regimen(optimizer=name, learning_rate=1, steps=10), {}).transform(
        0.1
    )
    updates, _ = transform.update(params, transform.init(params), params)
    assert (updates["kernel"] < 0).all()


@pytest.mark.parametrize("warmup", [0.2, 20])
def test_the_rate_peaks_after_warm_up_and_decays_towards_zero(warmup):
    train = regimen(learning_rate=1, warmup=warmup, steps=100)
    rates = np.array([train.rate_after(done) for done in range(100)])
    assert rates.argmax() == 20 and rates.max() == pytest.approx(1)
    assert 0 < rates[0] < 0.05 and 0 < rates[-1] < 0.02


def test_warm_up_cannot_last_the_whole_run():
    with pytest.raises(UserError, match=r"train\.warmup is 10,000 steps.*only 500"):
        make_optimizer(regimen(learning_rate=1, warmup=10_000, steps=500), {})
