"""The compiled step on eight simulated devices, and for hardware that is not here."""

import dataclasses
import json
import math
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from bert_jax.batch import Batch
from bert_jax.devices.kernels import choose_kernels
from bert_jax.devices.kinds import Devices
from bert_jax.devices.sharding import make_mesh
from bert_jax.model.bert import Bert, by_path
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import random_params
from bert_jax.model.layers import Kernels
from bert_jax.tasks.pretrain import LanguageModel, PretrainObjective
from bert_jax.training.optimizer import make_optimizer
from bert_jax.training.step import initial_state, make_step, state_layout
from tests.regimens import regimen

SMALL = ModelConfig(1000, 128, 2, 2, 512, attention_probs_dropout_prob=0)


def traced_step(config, kernels, mesh, rows=48, length=56):
    tokenizer = type(
        "Ids", (), {"special_ids": (0, 1, 2, 3, 4), "mask_id": 4, "vocab_size": 1000}
    )()
    task = PretrainObjective(LanguageModel(tokenizer, length))
    shapes = task.parameter_shapes(config)
    optimizer = make_optimizer(regimen(learning_rate=1, steps=9), dict.fromkeys(by_path(shapes), 1))
    layout, slots = state_layout(shapes, optimizer, mesh), np.zeros((rows, 3), np.int32)
    batch = Batch(np.zeros((rows, length), np.int32), slots, slots, {}, {"next_sentence": slots})
    step = make_step(task, Bert(config, kernels), optimizer, layout, mesh, 2)
    traced = step.trace(layout, batch, 0, 0, 0.0, np.zeros(mesh.size, np.int32))
    return SimpleNamespace(traced=traced, shapes=shapes, optimizer=optimizer)


def on_eight_devices(fsdp):
    mesh = make_mesh(fsdp)
    step = traced_step(SMALL, Kernels(), mesh)
    leaves = jax.tree.leaves(
        initial_state(random_params(step.shapes, SMALL, 0), step.optimizer, mesh)
    )
    moved = {}
    text = step.traced.lower().compile().as_text()
    collective = re.compile(r" = (.*?) (all-\w+(?:-all)?|reduce-scatter|collective-\w+)\(")
    loops, _, entry = text.partition("\nENTRY")
    # One in the loop over passes would run several times. It sums the losses' weights only.
    assert {*re.findall(r"\[.*?\]", str(collective.findall(loops))[1:-1])} <= {"[]"}
    for shapes, kind in collective.findall(entry):
        sizes = [
            math.prod(map(int, re.findall(r"\d+", dims)))
            for dims in re.findall(r"\[(.*?)\]", shapes)
        ]
        moved[kind] = moved.get(kind, 0) + sum(sizes)
    return {
        "share": sum(leaf.addressable_shards[0].data.size for leaf in leaves)
        / sum(leaf.size for leaf in leaves),
        "matrices": sum(leaf.size for leaf in jax.tree.leaves(step.shapes) if leaf.ndim > 1),
        "vectors": sum(leaf.size for leaf in jax.tree.leaves(step.shapes) if leaf.ndim == 1),
        "moved": moved,
    }


def measured(fsdp):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    return json.loads(
        subprocess.check_output(
            [sys.executable, "-m", "tests.devices.test_sharding", str(fsdp)],
            env=environment,
            cwd=Path(__file__).parents[2],
        )
    )


@pytest.mark.slow
def test_data_parallel_devices_exchange_only_gradients_and_a_few_sums():
    found = measured(1)
    assert found["share"] == 1
    assert found["moved"] == {
        "all-reduce": pytest.approx(found["matrices"] + found["vectors"], abs=50)
    }


@pytest.mark.slow
def test_fsdp_holds_an_eighth_and_gathers_only_weights():
    found = measured(8)
    assert found["share"] == pytest.approx(1 / 8, abs=0.01)
    assert found["moved"] == {
        "all-gather": found["matrices"],
        "reduce-scatter": found["matrices"] / 8,
        "all-reduce": pytest.approx(found["vectors"], abs=50),
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("devices", "precision", "sign"),
    [
        ("v5e-1", "auto", "tpu_custom_call"),
        ("a100-1", "auto", "x768xbf16>"),
        ("h100-1", "auto", "product_and_gelu"),
        ("h100-1", "float8", "x768xf8E5M2>"),
    ],
)
@pytest.mark.parametrize("scan", [False, True])
def test_the_base_step_lowers_for_accelerators(devices, precision, sign, scan):
    devices = Devices.named(devices)
    # cuDNN cannot be lowered where it is absent; attention dropout rules it out.
    config = ModelConfig(32_000, attention_probs_dropout_prob=0.1 * (devices.platform == "cuda"))
    attention = "hopper" if devices.kind == "h100" else "auto"
    kernels = choose_kernels(config, devices, precision, attention, 512)
    kernels = dataclasses.replace(kernels, scan=scan)
    step = traced_step(config, kernels, make_mesh(), 16, 512)
    assert sign in step.traced.lower(lowering_platforms=(devices.platform,)).as_text()


if __name__ == "__main__":
    print(json.dumps(on_eight_devices(int(sys.argv[1]))))
