"""What a saved model knows, and how it predicts: from inputs to examples, outputs and results."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from bert_jax.batch import Batch, Examples, Outputs
from bert_jax.errors import UserError
from bert_jax.model.bert import Bert, Params, parameter_shapes
from bert_jax.model.config import ModelConfig
from bert_jax.readers.inputs import Input
from bert_jax.text.tokenizer import Tokenizer


class Features(NamedTuple):
    examples: Examples
    notes: Any = None  # what decoding needs to map outputs back to inputs
    cut: Any = ()  # whether each input lost text


@dataclass(frozen=True)
class Head:
    """All of its fields are saved with the model."""

    name: ClassVar[str] = "encoder"
    kind: ClassVar[str] = "encoder"  # or "vectors": which learner and loaded class it has
    form: ClassVar[str] = "text"  # of the files that it reads

    default_size: ClassVar[dict[str, Any]] = {}  # for a run that names no model or size

    tokenizer: Tokenizer
    max_length: int = 128
    columns: dict[str, str] = dataclasses.field(default_factory=dict, compare=False)  # of training

    @classmethod
    def sized(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """The `model.*` keys of a run from scratch, given those that were set."""
        return keys if "hidden_size" in keys else cls.default_size | keys

    @property
    def details(self) -> dict[str, Any]:
        """Its fields as they are stored, beside the tokenizer's own files."""
        return {"task": self.name} | _stored(self)

    @classmethod
    def from_details(cls, tokenizer: Tokenizer, details: dict[str, Any]) -> Self:
        return _restored(cls(tokenizer), details)

    def describe(self, config: ModelConfig) -> str:
        return f"{config.num_hidden_layers} layers of {config.hidden_size}"

    @property
    def spare_parts(self) -> tuple[str, ...]:
        """Parts that are saved with the model, yet never computed."""
        return ()

    def parameter_shapes(self, config: ModelConfig) -> Params:
        return parameter_shapes(config, self.use_every_part)

    def use_every_part(self, bert: Bert, batch: Batch) -> object:
        """Only the parts that this calls have parameters."""
        return self.infer(bert, batch)

    def with_thresholds(self, scores: dict[str, Any]) -> Self:
        """With those at which these scores were taken, if it has any."""
        return self

    def predictor(self, config: ModelConfig, **options: Any) -> "Head":
        """The head that predicts, given the caller's options."""
        if options:
            raise UserError(f"A {self.name} model takes no option {', '.join(options)}.")
        return self

    @property
    def takes_pairs(self) -> bool:
        """Whether it needs two texts."""
        return "text_pair" in self.columns or self.form == "question"

    @property
    def reads_pairs(self) -> bool:
        """Whether a second text counts, if there is one."""
        return self.takes_pairs

    def require_pairs(self, inputs: Sequence[Input]) -> None:
        lone = next((item for item in inputs if item.pair is None), None)
        if lone and "text_pair" in self.columns:
            raise UserError(
                f"{lone.where} is one text, and this model was trained on pairs. Give two."
            )

    def cost(self, item: Input) -> int:
        """What an input and its prediction weigh, in characters. It bounds a chunk's memory."""
        return item.cost

    def featurize(self, inputs: Sequence[Input]) -> Features:
        raise UserError("This model has no head to predict with. Use `embed`, or fine-tune it.")

    def infer(self, bert: Bert, batch: Batch) -> Outputs:
        raise NotImplementedError

    def decode(self, inputs: Sequence[Input], features: Features, outputs: Outputs) -> list[Any]:
        """One prediction for each input."""
        raise NotImplementedError


AnyHead = TypeVar("AnyHead", bound=Head)


@dataclass(frozen=True)
class BareEncoder(Head):
    """A model that gives only vectors."""

    @property
    def spare_parts(self) -> tuple[str, ...]:
        return ("pooler",)

    def use_every_part(self, bert: Bert, batch: Batch) -> object:
        return bert.pooler(bert.encoder(batch)[-1])


def _stored(value: Any) -> dict[str, Any]:
    """The fields of a head's parts stand beside its own."""
    stored: dict[str, Any] = {}
    for name, found in _fields(value).items():
        stored |= _stored(found) if dataclasses.is_dataclass(found) else {name: found}
    return stored


def _restored(default: Any, details: dict[str, Any]) -> Any:
    """A field that an earlier release did not store keeps its default."""
    values = {}
    for name, usual in _fields(default).items():
        if dataclasses.is_dataclass(usual):
            values[name] = _restored(usual, details)
        elif name in details:
            stored = details[name]
            values[name] = tuple(stored) if isinstance(stored, list) else stored
    return dataclasses.replace(default, **values)


def _fields(value: Any) -> dict[str, Any]:
    names = (field.name for field in dataclasses.fields(value))
    return {name: getattr(value, name) for name in names if name != "tokenizer"}
