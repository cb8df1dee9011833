"""Everything that is decided before the first step, and the account of it that users see."""

import dataclasses
import math
from typing import Any

from bert_jax.architecture import Architecture
from bert_jax.bundle import Bundle
from bert_jax.config import Settings, TrainSettings
from bert_jax.console import say
from bert_jax.data.order import Plan
from bert_jax.data.records import is_records
from bert_jax.data.shards import Dataset, describe_dataset
from bert_jax.errors import UserError
from bert_jax.hosts import from_leader
from bert_jax.loading import public_name
from bert_jax.model.bert import Bert, Params, by_path, count_parameters
from bert_jax.model.initial import add_token_vectors, make_position_aware, random_params
from bert_jax.model.layers import Kernels
from bert_jax.preparation import read_split
from bert_jax.tasks import task_type
from bert_jax.tasks.protocol import TableTask
from bert_jax.training import hardware
from bert_jax.training.optimizer import DEFAULTS, layer_rates, make_optimizer
from bert_jax.training.sharding import make_mesh


class Setup:
    def __init__(
        self,
        settings: Settings,
        architecture: Architecture,
        dataset: Dataset,
        stored_plan: dict[str, Any] | None = None,
    ) -> None:
        shards = dataset.splits["train"]
        if not shards.sizes:
            raise UserError(f"{settings.data.train} holds nothing to train on.")
        kind = task_type(settings.task)
        if not settings.init_from:
            start = "counted" if settings.init_vectors else kind.start
            settings = settings.with_defaults({"train.start": start})
        self.task = kind.for_training(dataset, settings).for_split(shards)
        self.config = architecture.config(dataset.tokenizer, self.task.max_length)
        self.dataset = self._with_named_splits(dataset, settings)
        self.shapes = self.task.parameter_shapes(self.config)

        defaults = DEFAULTS | self.task.defaults(settings, self.config, shards.audit)
        if settings.train.steps or settings.train.epochs:
            defaults |= {"train.steps": None, "train.epochs": None}
        settings = settings.with_defaults(defaults | self._settled(settings))
        train = settings.train
        self.plan = (
            Plan(**stored_plan) if stored_plan else Plan.create(shards, train.batch_size or 1)
        )
        self.steps = train.steps or math.ceil((train.epochs or 1) * self.plan.steps_per_epoch)
        self.settings = settings.with_defaults({"train.eval_every": _tenth(self.steps)})

        self.mesh = make_mesh(settings.mesh.fsdp)
        if isinstance(self.task, TableTask):
            self.bert, self.accumulation, rates = Bert(self.config, Kernels()), 1, {}
            self.device = hardware.describe_devices(None)
        else:
            self.bert, self.accumulation = self._encoder(train)
            spare = self.task.spare_parts
            paths = [path for path in by_path(self.shapes) if not path.startswith(spare)]
            rates = layer_rates(paths, self.config, train)
            self.device = hardware.describe_devices(self.bert.kernels)
        self.optimizer = make_optimizer(train, self.steps, rates)
        self.rows_per_pass = -(-self.plan.rows // (self.mesh.size * self.accumulation))  # a device
        self.rows_per_evaluation = max(
            self.rows_per_pass, hardware.inference_rows(self.plan.row_length)
        )
        self.padded_rows = self.rows_per_pass * self.mesh.size * self.accumulation

    def _encoder(self, train: TrainSettings) -> tuple[Bert, int]:
        """The network as it trains here, and the passes that a step takes."""
        config = self.config if train.dropout else self.config.without_dropout()
        length = self.plan.row_length
        kernels = hardware.choose_kernels(config, train.precision, train.attention, True, length)
        kernels = dataclasses.replace(kernels, remat=train.remat)
        fitting = hardware.rows_that_fit(config, kernels, length, count_parameters(self.shapes))
        passes = train.accumulation or _passes(self.plan.rows, self.mesh.size, fitting)
        return Bert(config, kernels), passes

    def initial_params(self, pretrained: Bundle | None) -> Params:
        if isinstance(self.task, TableTask):
            return self.task.initial_params(self.config, self.settings, self.dataset)
        is_given = bool(self.settings.init_from)  # Otherwise `pretrained` is any `init_vectors`.
        shapes: Params = self.shapes | ({"encoder": {}} if is_given else {})  # not drawn in vain
        params = random_params(shapes, self.config, self.settings.train.seed)
        self.task.initialize(params, self.settings, self.dataset)
        if not (is_given and pretrained):
            self._inform(params, pretrained)
            return params
        parts = [part for part in pretrained.params if part in self.shapes]
        taken = [part for part in parts if self.task.can_reuse(part, pretrained.task)]
        for names, fate in (
            (params, "New, not in init_from"),
            (pretrained.params, "Unused from init_from"),
        ):
            if left := [name for name in names if name not in taken]:
                say(f"{fate}: {', '.join(left)}")
        return params | {part: pretrained.params[part] for part in taken}

    def _inform(self, params: Params, vectors: Bundle | None) -> None:
        """Gives a random encoder what `train.start` lets it know beforehand."""
        start, shards = self.settings.train.start, self.dataset.splits["train"]
        if start != "random":
            make_position_aware(params["encoder"], self.config)
        if vectors:
            table = vectors.params["words"]["table"][: len(shards.token_counts)]
        elif start == "counted":
            from bert_jax.data.cooccurrence import token_vectors  # It imports scikit-learn.

            table = from_leader(token_vectors(shards))
        else:
            return
        add_token_vectors(params, self.config, table, shards.token_counts)

    def origin(self) -> dict[str, Any]:
        """For the model card."""
        sources = {key: getattr(self.settings, key) for key in ("init_from", "init_vectors")}
        sources["data"] = self.settings.data.train
        return {key: public_name(source) for key, source in sources.items() if source}

    def facts(self) -> dict[str, Any]:
        """What a summary says that is known from the start."""
        return {
            "planned_steps": self.steps,
            "fill": self.dataset.splits["train"].audit["fill"],
            "parameters": count_parameters(self.shapes),
            "device": self.device,
            "data": {name: shards.audit for name, shards in self.dataset.splits.items()},
        }

    def describe(self) -> None:
        config, plan, train = self.config, self.plan, self.settings.train
        say(f"Device: {self.device}")
        say(f"Model: {self.task.describe(config)}, {count_parameters(self.shapes):,} parameters")
        describe_dataset(self.dataset)
        empty = self.padded_rows - plan.rows
        say(
            f"Batch: about {train.batch_size:,} examples in {plan.rows:,} rows of {plan.row_length}"
            + (f", in {self.accumulation} passes" if self.accumulation > 1 else "")
            + (f"; devices and passes add {empty} empty rows" if empty else "")
        )
        say(
            f"Run: {self.steps:,} steps ({self.steps / plan.steps_per_epoch:.3g} epochs), "
            f"{train.optimizer} at {train.learning_rate:.3g}"
            + ("" if train.dropout or isinstance(self.task, TableTask) else ", without dropout")
        )

    def _with_named_splits(self, dataset: Dataset, settings: Settings) -> Dataset:
        """Beside prepared records, `data.eval` and `data.test` are read separately."""
        data, splits = settings.data, dict(dataset.splits)
        for name, source in (("eval", data.eval), ("test", data.test)):
            if source and (name not in splits or is_records(data.train or "")):
                splits[name] = read_split(self.task, source, data, self.config, name)
        splits = {name: shards for name, shards in splits.items() if shards.sizes}
        return dataclasses.replace(dataset, splits=splits)

    def _settled(self, settings: Settings) -> dict[str, Any]:
        """What the data and the model have decided, for `config.json`."""
        model = {f"model.{key}": value for key, value in dataclasses.asdict(self.config).items()}
        lowercase = self.task.tokenizer.lowercase
        return model | {
            "data.max_length": self.task.max_length,
            "data.lowercase": lowercase,
            "train.metric": self.task.metric,
        }


def _tenth(steps: int) -> int:
    """A round interval of about a tenth of the run."""
    return min(max(100, round(steps / 1000) * 100), 10_000)


def _passes(rows: int, devices: int, fitting: int) -> int:
    """The accumulation that fits in memory with the fewest empty rows."""
    rows = -(-rows // devices)
    fewest = -(-rows // fitting)
    return min(range(fewest, 2 * fewest), key=lambda passes: -rows % passes)
