import dataclasses
import os
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest

from bert_jax.loading import load_bundle
from bert_jax.model.bert import Bert, by_path
from bert_jax.model.layers import Kernels
from bert_jax.training.optimizer import Optimizer
from bert_jax.training.sharding import make_mesh
from bert_jax.training.step import initial_state, make_step, state_layout

RATE = 1024.0  # so large that rounding the weights loses nothing of the gradient


def step_gradients(workdir, corpus, accumulation=1, fsdp=1, rows=12, clip_norm=0):
    """The gradients of the real step, with dropout on, read off one step of plain descent."""
    bundle = load_bundle(workdir)
    config = dataclasses.replace(bundle.config, attention_probs_dropout_prob=0.1)
    batch = next(iter(bundle.task.rows(corpus.read_text().split("\n")[:40]))).rows
    labelled = ((batch.example_labels["next_sentence"] >= 0) & (batch.lengths > 0)).sum(1)
    by_labels = np.argsort(labelled, kind="stable")
    batch = batch.take(np.r_[by_labels[:6], by_labels[-5:]]).padded(rows)
    optimizer, mesh = (
        Optimizer(
            optax.sgd(RATE), lambda _: 1.0, clip_norm, dict.fromkeys(by_path(bundle.params), 1.0)
        ),
        make_mesh(fsdp),
    )
    layout = state_layout(bundle.params, optimizer, mesh)
    step = make_step(bundle.task, Bert(config, Kernels()), optimizer, layout, mesh, accumulation)
    state, _ = step(
        initial_state(jax.tree.map(np.copy, bundle.params), optimizer, mesh),
        batch,
        0,
        7,
        np.zeros(mesh.size, int),
    )
    return by_path(
        jax.tree.map(lambda a, b: (a - b) / RATE, bundle.params, jax.device_get(state.params))
    )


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


@pytest.mark.parametrize(("accumulation", "fsdp"), [(1, 1), (3, 2)])
def test_four_devices_give_the_gradients_of_one(
    plain, toy_run, corpus_file, tmp_path, accumulation, fsdp
):
    arguments = [toy_run, corpus_file, tmp_path / "gradients.npz", accumulation, fsdp]
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, __file__, *map(str, arguments)], env=environment, check=True)
    assert_same(np.load(tmp_path / "gradients.npz"), plain)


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
