import dataclasses
import os
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

import bert_jax
from benchmarks.gpu.ours import several_steps
from bert_jax.devices.sharding import make_mesh
from bert_jax.model.bert import Bert, by_path
from bert_jax.model.layers import Kernels
from bert_jax.presets import load_settings
from bert_jax.saved.loading import load_bundle
from bert_jax.tasks.pretrain import PretrainObjective, PretrainReader
from bert_jax.training.optimizer import Optimizer
from bert_jax.training.step import initial_state, make_step, state_layout

RATE = 1024.0  # so large that rounding the weights loses nothing of the gradient


def descent(workdir, corpus, accumulation=1, fsdp=1, rows=12, clip_norm=0, **kernels):
    """The real step with dropout on and plain descent, a function for its state, and a batch."""
    bundle = load_bundle(workdir)
    config = dataclasses.replace(bundle.config, attention_probs_dropout_prob=0.1)
    batch = next(iter(PretrainReader(bundle.head).rows(corpus.read_text().split("\n")[:40]))).rows
    labelled = ((batch.example_labels["next_sentence"] >= 0) & (batch.lengths > 0)).sum(1)
    by_labels = np.argsort(labelled, kind="stable")
    batch = batch.take(np.r_[by_labels[:6], by_labels[-5:]]).padded(rows)
    optimizer, mesh = (
        Optimizer(optax.sgd, clip_norm, dict.fromkeys(by_path(bundle.params), 1.0)),
        make_mesh(fsdp),
    )
    layout = state_layout(bundle.params, optimizer, mesh)
    step = make_step(
        PretrainObjective(bundle.head),
        Bert(config, Kernels(**kernels)),
        optimizer,
        layout,
        mesh,
        accumulation,
    )
    return step, lambda: initial_state(jax.tree.map(np.copy, bundle.params), optimizer, mesh), batch


def step_gradients(*arguments, **options):
    step, start, batch = descent(*arguments, **options)
    state, _ = step(start(), batch, 0, 7, RATE, np.zeros(jax.device_count(), int))
    before, after = jax.device_get((start().params, state.params))
    return by_path(jax.tree.map(lambda a, b: (a - b) / RATE, before, after))


@pytest.fixture(scope="module")
def plain(toy_run, corpus_file):
    return step_gradients(toy_run, corpus_file)


def assert_same(gradients, expected):
    largest = max(np.abs(array).max() for array in expected.values())
    for path in expected:
        np.testing.assert_allclose(
            gradients[path], expected[path], atol=1e-5 * largest, err_msg=path
        )


def test_accumulation_and_empty_rows_give_the_gradients_of_one_batch(plain, toy_run, corpus_file):
    assert_same(step_gradients(toy_run, corpus_file, accumulation=5, rows=15), plain)


@pytest.mark.slow
@pytest.mark.parametrize(("accumulation", "fsdp"), [(1, 1), (3, 2)])
def test_four_devices_give_the_gradients_of_one(
    plain, toy_run, corpus_file, tmp_path, accumulation, fsdp
):
    arguments = [toy_run, corpus_file, tmp_path / "gradients.npz", accumulation, fsdp]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, __file__, *map(str, arguments)], env=environment, check=True)
    assert_same(np.load(tmp_path / "gradients.npz"), plain)


@pytest.mark.skipif(not os.environ.get("THOROUGH"), reason="set THOROUGH=1")
def test_layers_in_one_loop_give_the_same_gradients(toy_keys, corpus_file, tmp_path):
    keys = toy_keys | {"model.num_hidden_layers": 4, "train.steps": 1}
    bert_jax.fit(load_settings("pretrain", keys), tmp_path)
    looped = step_gradients(tmp_path, corpus_file, scan=True, remat=True)
    assert_same(looped, step_gradients(tmp_path, corpus_file))


@pytest.mark.slow
def test_several_steps_in_a_dispatch_equal_single_ones(toy_run, corpus_file):
    step, start, batch = descent(toy_run, corpus_file, clip_norm=1e-4)
    batches, signals = [batch, batch.take(slice(None, None, -1))], np.zeros(jax.device_count(), int)
    single = start()
    for done, each in enumerate(batches, 7):
        single, _ = step(single, each, 0, done, RATE, signals)
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *batches)
    together, _ = several_steps(step)(start(), stacked, 0, 7, RATE, signals)
    assert_same(by_path(together.params), by_path(single.params))


def test_every_parameter_learns(plain):
    # Softmax ignores a key's bias, and the toy model has hardly begun to use its queries.
    assert [path for path in plain if not plain[path].any() and "key/bias" not in path] == []


def test_clipping_scales_the_whole_gradient_to_the_norm(plain, toy_run, corpus_file):
    expected, _ = optax.clip_by_global_norm(0.3).update(plain, None)
    assert optax.tree.norm(plain) > 0.5
    assert_same(step_gradients(toy_run, corpus_file, clip_norm=0.3), expected)


if __name__ == "__main__":
    from pathlib import Path

    workdir, corpus, output, accumulation, fsdp = sys.argv[1:]
    assert jax.device_count() == 4
    np.savez(output, **step_gradients(workdir, Path(corpus), int(accumulation), int(fsdp)))
