"""Everything that is decided before the first step, and the account of it that users see."""

import dataclasses
import math
from typing import Any

from bert_jax.config import Settings
from bert_jax.devices.kinds import Devices
from bert_jax.errors import UserError
from bert_jax.fitting.architecture import Architecture, asks_for_attention_dropout
from bert_jax.fitting.dataset import Prepared
from bert_jax.fitting.key_checks import require_metric
from bert_jax.fitting.learners import LEARNERS, Start
from bert_jax.model.bert import count_parameters
from bert_jax.model.config import ModelConfig
from bert_jax.rows.order import Batching
from bert_jax.rows.packing import HELD_OUT
from bert_jax.rows.records import is_records
from bert_jax.rows.shards import Dataset, describe_dataset
from bert_jax.saved.loading import public_name
from bert_jax.system.console import say
from bert_jax.tasks import task_named
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.objective import Objective
from bert_jax.tasks.common.task import Task
from bert_jax.training.learner import Learner
from bert_jax.training.optimizer import DEFAULTS, suited_defaults
from bert_jax.training.regimen import Regimen
from bert_jax.training.splits import read_split


@dataclasses.dataclass(frozen=True)
class Plan:
    settings: Settings  # as `config.json` records them
    regimen: Regimen
    task: Task
    objective: Objective
    config: ModelConfig
    dataset: Dataset
    batching: Batching
    devices: Devices
    learner: Learner
    start: Start

    @property
    def head(self) -> Head:
        return self.objective.head

    @property
    def has_trial(self) -> bool:
        """Whether the held-out inputs are trained on too, once a trial run has been scored."""
        return HELD_OUT in self.dataset.splits["train"].audit

    @property
    def rows_per_pass(self) -> int:
        """On one device."""
        return -(-self.batching.rows // (self.devices.count * self.learner.accumulation))

    @property
    def padded_rows(self) -> int:
        """In a step, with the empty ones that even out the devices and passes."""
        return self.rows_per_pass * self.devices.count * self.learner.accumulation

    @property
    def peak_tokens_per_second(self) -> float | None:
        """The speed at the devices' peak FLOPs, where that is known."""
        audit, peak = self.dataset.splits["train"].audit, self.devices.peak_flops
        flops = self.learner.flops(audit["tokens"] / audit["examples"])
        return self.devices.count * peak / flops if peak and flops else None

    def origin(self) -> dict[str, Any]:
        """For the model card."""
        sources = {key: getattr(self.settings, key) for key in ("init_from", "init_vectors")}
        sources["data"] = self.settings.data.train
        return {key: public_name(source) for key, source in sources.items() if source}

    def facts(self) -> dict[str, Any]:
        """What a summary says that is known from the start."""
        return {
            "planned_steps": self.regimen.steps,
            "fill": self.dataset.splits["train"].audit["fill"],
            "parameters": count_parameters(self.learner.shapes),
            "device": ", ".join([self.devices.describe(), *self.learner.describe_arithmetic()]),
            "data": {name: shards.audit for name, shards in self.dataset.splits.items()},
        }

    def describe(self) -> None:
        batching, regimen, learner, facts = self.batching, self.regimen, self.learner, self.facts()
        say(f"Device: {facts['device']}")
        say(f"Model: {self.head.describe(self.config)}, {facts['parameters']:,} parameters")
        describe_dataset(self.dataset)

        rows = f"{batching.rows:,} rows of {batching.row_length}"
        batch = f"about {regimen.batch_size:,} examples in {rows}"
        if learner.accumulation > 1:
            batch += f", in {learner.accumulation} passes"
        if empty := self.padded_rows - batching.rows:
            batch += f"; devices and passes add {empty} empty rows"
        say(f"Batch: {batch}")
        if learner.memory and self.devices.memory:
            say(f"Memory: {learner.memory.describe(self.rows_per_pass, self.devices.memory)}")

        length = f"{regimen.steps:,} steps ({regimen.steps / batching.steps_per_epoch:.3g} epochs)"
        optimizer = f"{regimen.optimizer} at {regimen.learning_rate:.3g}"
        frozen = [f"frozen: {regimen.freeze}"] if regimen.freeze not in (None, "none") else []
        say(f"Run: {', '.join([length, optimizer, *frozen, *learner.describe_dropout()])}")


def make_plan(
    settings: Settings,
    architecture: Architecture,
    prepared: Prepared,
    devices: Devices,
    stored_batching: dict[str, Any] | None = None,
) -> Plan:
    """All hosts must call this together."""
    shards, task = prepared.dataset.splits["train"], task_named(settings.task)
    if not shards.sizes:
        raise UserError(f"{settings.data.train} holds nothing to train on.")
    if not settings.init_from:  # The objective depends on its start.
        start = "counted" if settings.init_vectors else task.objective.start
        settings = settings.with_defaults({"train.start": start})
    objective = task.objective.create(prepared.head, settings, shards).for_split(shards)
    config = architecture.config(prepared.head.tokenizer, prepared.head.max_length)
    if architecture.earlier_head:
        objective = objective.following(architecture.earlier_head, config, settings)
    head = objective.head
    dataset = _with_named_splits(prepared.dataset, settings, head, config)
    _check_scoring(settings, task, head, dataset)

    settings = settings.with_defaults(_defaults(settings, task, objective, config, shards.audit))
    train = vars(settings.train)
    batching = (
        Batching(**stored_batching)
        if stored_batching
        else Batching.create(shards, train["batch_size"])
    )
    steps = train["steps"] or math.ceil(train["epochs"] * batching.steps_per_epoch)
    settings = settings.with_defaults({"train.eval_every": _tenth(steps)})
    regimen = Regimen(**vars(settings.train) | {"steps": steps})

    learner, begin = LEARNERS[head.kind](
        objective, config, settings, regimen, shards, batching, devices
    )
    return Plan(
        settings, regimen, task, objective, config, dataset, batching, devices, learner, begin
    )


def _defaults(
    settings: Settings, task: Task, objective: Objective, config: ModelConfig, audit: dict
) -> dict[str, Any]:
    """For the keys that were left open: what the task, the data and the model decide."""
    defaults = DEFAULTS | objective.defaults(settings, config, audit)
    defaults = suited_defaults(defaults, settings.train.optimizer)
    if settings.train.steps or settings.train.epochs:
        defaults |= {"train.steps": None, "train.epochs": None}
    defaults |= {f"model.{key}": value for key, value in dataclasses.asdict(config).items()}
    return defaults | {
        "data.max_length": objective.head.max_length,
        "data.lowercase": objective.head.tokenizer.lowercase,
        "train.metric": task.scorer.usual_metric(objective.head),
        "train.attention_dropout": asks_for_attention_dropout(settings),
    }


def _with_named_splits(
    dataset: Dataset, settings: Settings, head: Head, config: ModelConfig
) -> Dataset:
    """Beside prepared records, `data.eval` and `data.test` are read separately."""
    data, splits = settings.data, dict(dataset.splits)
    for name, source in (("eval", data.eval), ("test", data.test)):
        if source and (name not in splits or is_records(data.train or "")):
            splits[name] = read_split(head, source, data, config, name)
    splits = {name: shards for name, shards in splits.items() if shards.sizes}
    return dataclasses.replace(dataset, splits=splits)


def _check_scoring(settings: Settings, task: Task, head: Head, dataset: Dataset) -> None:
    if settings.train.metric:
        undefined = task.scorer.undefined_metrics(head)
        defined = (name for name in task.scorer.metrics if name not in undefined)
        require_metric(settings.train.metric, defined)
    if settings.train.patience and HELD_OUT in dataset.splits["train"].audit:
        raise UserError("train.patience cannot stop a run that has a trial. Unset one of the two.")
    if settings.train.patience and "eval" not in dataset.splits:
        raise UserError("train.patience needs held-out data. Give data.eval, or unset it.")


def _tenth(steps: int) -> int:
    """A round interval of about a tenth of the run."""
    return min(max(100, round(steps / 1000) * 100), 10_000)
