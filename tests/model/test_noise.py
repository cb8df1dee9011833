import itertools

import numpy as np
import pytest

from bert_jax.batch import Batch
from bert_jax.model.bert import Bert, parameter_shapes, run
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import random_params
from bert_jax.model.layers import Kernels
from bert_jax.model.noise import RowKeys, dropout

SHAPE = (8, 128, 256)


def kept(seed=0, step=0, use=0, first_row=0, rate=0.1):
    keys = RowKeys.create(seed, step, np.arange(SHAPE[0]) + first_row).fold(use)
    return np.asarray(dropout(np.ones(SHAPE, np.float32), rate, keys))


def correlation(a, b):
    return abs(np.corrcoef(a.ravel(), b.ravel())[0, 1])


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_at_its_rate_and_keeps_the_mean(rate):
    assert (kept(rate=rate) == 0).mean() == pytest.approx(rate, abs=0.003)
    assert kept(rate=rate).mean() == pytest.approx(1, abs=0.006)


@pytest.mark.parametrize("other", ["seed", "step", "use", "first_row"])
def test_masks_are_independent_across(other):
    assert correlation(kept(), kept(**{other: 1})) < 0.008


@pytest.mark.parametrize("axis", [1, 2])
def test_neighbouring_units_are_independent(axis):
    assert all(correlation(kept(), np.roll(kept(), by, axis)) < 0.008 for by in (1, 2, 16, 64))


def test_a_model_gives_each_layer_and_use_its_own_mask(monkeypatch):
    masks, draw = [], RowKeys.bits
    monkeypatch.setattr(
        RowKeys, "bits", lambda *given: masks.append(draw(given[0], SHAPE)) or draw(*given)
    )
    config, lengths = ModelConfig(10, 8, 3, 2, 8), np.full((SHAPE[0], 1), 4)
    batch = Batch(np.zeros((SHAPE[0], 4), int), lengths, lengths, {}, {})
    encode = lambda bert, keys=None: bert.encoder(batch, keys)  # noqa: E731
    params = random_params(parameter_shapes(config, lambda bert, _: encode(bert)), config, 0)
    run(Bert(config, Kernels()), params, encode, RowKeys.create(0, 0, np.arange(SHAPE[0])))
    assert len(masks) == 1 + 3 * 3
    assert all(correlation(*pair) < 0.008 for pair in itertools.combinations(masks, 2))


def test_a_row_has_the_same_mask_wherever_it_is_computed():
    assert (kept()[3:] == kept(first_row=3)[:-3]).all()
