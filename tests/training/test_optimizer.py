import numpy as np
import optax
import pytest
import torch

from bert_jax.config import TrainSettings
from bert_jax.errors import UserError
from bert_jax.training.optimizer import OPTIMIZERS, make_optimizer


@pytest.mark.parametrize("name", ["adamw", "adam"])
def test_updates_equal_pytorchs_adamw_without_decay_on_biases(name):
    random = np.random.default_rng(0)
    params = {"kernel": random.standard_normal((3, 4), "f"), "bias": random.standard_normal(4, "f")}
    tensors = {key: torch.tensor(value) for key, value in params.items()}
    groups = [{"params": [tensors["kernel"]], "weight_decay": 0.3}, {"params": [tensors["bias"]]}]
    reference = torch.optim.AdamW(groups, weight_decay=0)
    ours = make_optimizer(
        TrainSettings(optimizer=name, learning_rate=0.1, weight_decay=0.3), 10, {}
    )
    state = ours.transform.init(params)
    for step in range(10):
        grads = {key: random.standard_normal(value.shape, "f") for key, value in params.items()}
        updates, state = ours.transform.update(grads, state, params)
        params = optax.apply_updates(params, updates)
        for group, key in zip(reference.param_groups, ("kernel", "bias"), strict=True):
            group["lr"], tensors[key].grad = float(ours.schedule(step)), torch.tensor(grads[key])
        reference.step()
    for key in params:
        np.testing.assert_allclose(params[key], tensors[key], atol=1e-5)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimizer_steps_against_the_gradient(name):
    params = {"kernel": np.ones((2, 2), "f")}
    transform = make_optimizer(TrainSettings(optimizer=name, learning_rate=0.1), 10, {}).transform
    updates, _ = transform.update(params, transform.init(params), params)
    assert (updates["kernel"] < 0).all()


@pytest.mark.parametrize("warmup", [0.2, 20])
def test_the_rate_peaks_after_warm_up_and_decays_towards_zero(warmup):
    schedule = make_optimizer(TrainSettings(learning_rate=1, warmup=warmup), 100, {}).schedule
    rates = np.asarray(schedule(np.arange(100)))
    assert rates.argmax() == 20 and rates.max() == pytest.approx(1)
    assert 0 < rates[0] < 0.05 and 0 < rates[-1] < 0.02


def test_warm_up_cannot_last_the_whole_run():
    with pytest.raises(UserError, match=r"train\.warmup is 10,000 steps.*only 500"):
        make_optimizer(TrainSettings(learning_rate=1, warmup=10_000), 500, {})
