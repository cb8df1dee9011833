"""bert-jax's side of each case. A function compiles, and returns the measurement to make."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

import bert_jax
from benchmarks.gpu import inputs
from benchmarks.gpu.candidates import DEFAULT, Candidate
from benchmarks.inference_sides import seconds
from bert_jax.devices.hardware import compiler_options
from bert_jax.devices.kinds import Devices
from bert_jax.devices.sharding import ROWS, make_mesh, place
from bert_jax.fitting.architecture import starting_point
from bert_jax.fitting.dataset import Preparation
from bert_jax.fitting.plan import make_plan
from bert_jax.presets import load_settings
from bert_jax.rows.pipeline import training_batches
from bert_jax.training.encoder_learner import EncoderLearner
from bert_jax.training.step import initial_state

Measure = Callable[[], dict[str, float]]


def pretrain(
    folder: Path, size: str, length: int, dropouts: tuple, tokens: int, way: Candidate = DEFAULT
) -> Measure:
    keys = {"data.train": folder / "corpus.txt", "data.layout": "line", "data.max_length": length}
    keys |= {"tokenizer": folder / "model", "model.vocab_size": inputs.VOCABULARY}
    keys |= {"model.hidden_dropout_prob": dropouts[0], "train.start": "position_aware"}
    keys |= {"model.attention_probs_dropout_prob": dropouts[1]}
    keys |= {"train.batch_size": tokens // length, "train.accumulation": 1}
    return _steps(f"pretrain:{size}", keys, 20, way)


def fine_tune(folder: Path, kind: str, way: Candidate = DEFAULT) -> Measure:
    keys = {f"data.{name}": folder / kind / f"{name}.jsonl" for name in ("train", "eval")}
    return _steps("classify:plain", keys | {"init_from": folder / "model"}, 100, way)


def embed(folder: Path, kind: str, count: int) -> Measure:
    texts, model = inputs.texts(kind, count), bert_jax.load(folder / "model")
    model.embed(texts)
    return lambda: {"bert-jax": count / seconds(model.embed, texts)}


def one_text(folder: Path, count: int) -> Measure:
    texts, model = inputs.texts("short", count), bert_jax.load(folder / "model").warm_up()
    return lambda: {"bert-jax": count / sum(seconds(model.predict, text) for text in texts)}


def _steps(preset: str, keys: dict[str, Any], count: int, way: Candidate) -> Measure:
    """Real tokens a second of the step that `train` would compile, on batches made beforehand."""
    keys = keys | {"train.attention": way.attention, "train.precision": way.precision}
    settings = load_settings(preset, keys | {"train.steps": 1000})
    architecture, pretrained = starting_point(settings)
    prepared = Preparation(settings, architecture, pretrained).in_memory()
    plan, mesh = make_plan(settings, architecture, prepared, Devices.here()), make_mesh()
    learner = cast(EncoderLearner, plan.learner)
    bert = learner.bert.clone(kernels=replace(learner.bert.kernels, scan=way.scan))
    layout = learner.layout(mesh)
    step = replace(learner, bert=bert).step(layout, mesh)

    full_steps = range(min(count, max(1, plan.batching.steps_per_epoch - 1)))
    batches = training_batches(plan.dataset.splits["train"], plan.batching, 0, full_steps)
    batches = [learner.narrowing.batch(batch).padded(plan.padded_rows) for batch in batches]
    batches, signals = place(
        (list(islice(cycle(batches), count)), np.zeros(mesh.size, int)), mesh, ROWS
    )
    if way.steps > 1:
        groups = (batches[start : start + way.steps] for start in range(0, count, way.steps))
        batches = [jax.tree.map(lambda *parts: jnp.stack(parts), *group) for group in groups]
        step = several_steps(step)
    started = time.process_time()
    step = step.lower(layout, batches[0], 0, 0, 1e-5, signals).compile()
    compiling, params = time.process_time() - started, plan.start(pretrained)

    def measure() -> dict[str, float]:
        state = initial_state(learner.narrowing.narrow(params)[0], learner.optimizer, mesh)
        for chosen in (batches[:3], batches):
            start, reports = time.perf_counter(), []
            for number, batch in enumerate(chosen):
                state, report = step(state, batch, 0, number * way.steps, 1e-5, signals)
                reports.append(report)
            jax.block_until_ready(state)
        elapsed = time.perf_counter() - start
        tokens = sum(int(np.asarray(report.tokens).sum()) for report in reports)
        return {"bert-jax": tokens / elapsed, "compiling": compiling}

    return measure


def several_steps(step: Any) -> Any:
    """Like `step`, on batches that are stacked along a first axis, as are its reports."""

    def steps(state: Any, batches: Any, seed: Any, done: Any, rate: Any, signals: Any) -> tuple:
        def one(state: Any, inputs: tuple) -> tuple:
            return step.__wrapped__(state, inputs[0], seed, inputs[1], rate, signals)

        return jax.lax.scan(one, state, (batches, done + jnp.arange(len(batches.ids))))

    return jax.jit(steps, donate_argnums=0, compiler_options=compiler_options())
