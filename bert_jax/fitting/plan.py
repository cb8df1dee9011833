"""Everything that is decided before the first step, and the account of it that users see."""

import dataclasses
import math
from functools import cached_property
from typing import Any

from jax.sharding import Mesh

from bert_jax.config import Settings, TrainSettings
from bert_jax.devices import hardware
from bert_jax.devices.hosts import from_leader, least
from bert_jax.devices.kernels import choose_kernels, describe_kernels
from bert_jax.devices.kinds import Devices
from bert_jax.devices.sharding import make_mesh, mesh_outline
from bert_jax.errors import UserError
from bert_jax.fitting.architecture import Architecture
from bert_jax.fitting.key_checks import require_metric
from bert_jax.model.bert import Bert, Params, by_path, count_parameters
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import add_token_vectors, make_position_aware, random_params
from bert_jax.model.layers import Kernels
from bert_jax.rows.order import Plan
from bert_jax.rows.records import is_records
from bert_jax.rows.shards import Dataset, describe_dataset
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.loading import public_name
from bert_jax.system.console import say
from bert_jax.tasks import task_type
from bert_jax.tasks.common.protocol import TableTask
from bert_jax.training.optimizer import DEFAULTS, layer_rates, make_optimizer, suited_defaults
from bert_jax.training.splits import read_split
from bert_jax.training.step import state_layout
from bert_jax.training.usage import Memory, forward_flops


class Setup:
    def __init__(
        self,
        settings: Settings,
        architecture: Architecture,
        dataset: Dataset,
        stored_plan: dict[str, Any] | None = None,
        devices: Devices | None = None,
    ) -> None:
        shards = dataset.splits["train"]
        if not shards.sizes:
            raise UserError(f"{settings.data.train} holds nothing to train on.")
        kind = task_type(settings.task)
        if not settings.init_from:
            start = "counted" if settings.init_vectors else kind.start
            settings = settings.with_defaults({"train.start": start})
        self.task = kind.for_training(dataset, settings).for_split(shards)
        if settings.train.metric:
            defined = (name for name in kind.metrics if name not in self.task.undefined_metrics)
            require_metric(settings.train.metric, defined)
        self.config = architecture.config(dataset.tokenizer, self.task.max_length)
        self.dataset = self._with_named_splits(dataset, settings)
        if settings.train.patience and "eval" not in self.dataset.splits:
            raise UserError("train.patience needs held-out data. Give data.eval, or unset it.")
        self.shapes = self.task.parameter_shapes(self.config)

        defaults = DEFAULTS | self.task.defaults(settings, self.config, shards.audit)
        defaults = suited_defaults(defaults, settings.train.optimizer)
        defaults["train.attention_dropout"] = _asks_for_attention_dropout(settings)
        if settings.train.steps or settings.train.epochs:
            defaults |= {"train.steps": None, "train.epochs": None}
        settings = settings.with_defaults(defaults | self._settled(settings))
        train = settings.train
        self.plan = (
            Plan(**stored_plan) if stored_plan else Plan.create(shards, train.batch_size or 1)
        )
        self.steps = train.steps or math.ceil((train.epochs or 1) * self.plan.steps_per_epoch)
        self.settings = settings.with_defaults({"train.eval_every": _tenth(self.steps)})

        self.devices = devices or Devices.here()
        count, length = self.devices.count, self.plan.row_length
        self.device, self.memory, self.accumulation = self.devices.describe(), None, 1
        if isinstance(self.task, TableTask):
            self.bert = Bert(self.config, Kernels())
            self.optimizer = make_optimizer(train, self.steps, {})
        else:
            self.bert, spare = self._encoder(train), self.task.spare_parts
            self.device += f", {describe_kernels(self.bert.kernels)}"
            paths = [path for path in by_path(self.shapes) if not path.startswith(spare)]
            rates = layer_rates(paths, self.config, train)
            self.optimizer = make_optimizer(train, self.steps, rates)
            outline = mesh_outline(count, settings.mesh.fsdp)
            layout = state_layout(self.shapes, self.optimizer, outline)
            self.memory = Memory.of(self.bert, layout, length, self.task.predicted_share)
            fitting = least(self.memory.rows_within(self.devices.memory, length))
            self.accumulation = train.accumulation or _passes(self.plan.rows, count, fitting)
        self.rows_per_pass = -(-self.plan.rows // (count * self.accumulation))  # a device
        self.rows_per_evaluation = max(self.rows_per_pass, hardware.inference_rows(length))
        self.padded_rows = self.rows_per_pass * count * self.accumulation

    @cached_property
    def mesh(self) -> Mesh:
        return make_mesh(self.settings.mesh.fsdp)

    def _encoder(self, train: TrainSettings) -> Bert:
        """The network as it trains here."""
        config, length = training_config(self.config, self.settings), self.plan.row_length
        kernels = choose_kernels(config, self.devices, train.precision, train.attention, length)
        return Bert(config, dataclasses.replace(kernels, remat=train.remat))

    @property
    def peak_tokens_per_second(self) -> float | None:
        """The speed at the devices' peak FLOPs, where that is known and all layers train."""
        train, audit = self.settings.train, self.dataset.splits["train"].audit
        is_usual = self.memory and not train.freeze and train.precision != "float32"
        if not (self.devices.peak_flops and is_usual):
            return None
        context = audit["tokens"] / audit["examples"]
        flops = 3 * forward_flops(self.config, context, self.task.predicted_share)
        return self.devices.count * self.devices.peak_flops / flops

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
        for part in taken:
            given = pretrained.params[part]
            params[part] = self.task.inherited(part, pretrained.task, given, params.get(part, {}))
        return params

    def _inform(self, params: Params, vectors: Bundle | None) -> None:
        """Gives a random encoder what `train.start` lets it know beforehand."""
        start, shards = self.settings.train.start, self.dataset.splits["train"]
        if start != "random":
            make_position_aware(params["encoder"], self.config)
        if vectors:
            table = vectors.params["words"]["table"][: len(shards.token_counts)]
        elif start == "counted":
            from bert_jax.rows.cooccurrence import token_vectors  # It imports scikit-learn.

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
        if self.memory and self.devices.memory:
            say(f"Memory: {self.memory.describe(self.rows_per_pass, self.devices.memory)}")
        say(
            f"Run: {self.steps:,} steps ({self.steps / plan.steps_per_epoch:.3g} epochs), "
            f"{train.optimizer} at {train.learning_rate:.3g}" + self._omitted_dropout()
        )

    def _omitted_dropout(self) -> str:
        if not (self.settings.train.dropout or isinstance(self.task, TableTask)):
            return ", without dropout"
        return "" if self.bert.config == self.config else ", without attention dropout"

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


def training_config(config: ModelConfig, settings: Settings) -> ModelConfig:
    """With the dropout that training uses. The saved model keeps its own rates."""
    hidden, attention = settings.train.dropout is not False, settings.train.attention_dropout
    attention = _asks_for_attention_dropout(settings) if attention is None else attention
    return config.with_dropout(hidden, hidden and attention)


def _asks_for_attention_dropout(settings: Settings) -> bool:
    """A rate that merely comes with `init_from` gains nothing, and rules out most fused kernels."""
    described = settings.model_config and not settings.init_from
    return bool(settings.model.get("attention_probs_dropout_prob") or described)


def _tenth(steps: int) -> int:
    """A round interval of about a tenth of the run."""
    return min(max(100, round(steps / 1000) * 100), 10_000)


def _passes(rows: int, devices: int, fitting: int) -> int:
    """The accumulation that fits in memory with the fewest empty rows."""
    rows = -(-rows // devices)
    fewest = -(-rows // fitting)
    return min(range(fewest, 2 * fewest), key=lambda passes: -rows % passes)
