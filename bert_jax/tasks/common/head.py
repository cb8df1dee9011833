"""What a saved model does: how inputs become examples, and outputs predictions."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from bert_jax.batch import Batch, Examples, Outputs
from bert_jax.errors import UserError
from bert_jax.interop.huggingface import NO_HEAD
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
    """By itself, a bare encoder.

    The fields after the tokenizer are saved with the model, unless their `repr` is off.
    """

    name: ClassVar[str] = "encoder"
    kind: ClassVar[str] = "encoder"  # or "vectors": which learner, files and loaded class it has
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
        fields = [field for field in dataclasses.fields(self)[1:] if field.repr]
        return {"task": self.name} | {field.name: getattr(self, field.name) for field in fields}

    @classmethod
    def from_details(cls, tokenizer: Tokenizer, details: dict[str, Any]) -> Self:
        names = {field.name for field in dataclasses.fields(cls)}
        values: dict[str, Any] = {name: details[name] for name in names & set(details)}
        values |= {name: tuple(value) for name, value in values.items() if isinstance(value, list)}
        return cls(tokenizer, **values)

    def describe(self, config: ModelConfig) -> str:
        return f"{config.num_hidden_layers} layers of {config.hidden_size}"

    # Exchange with transformers

    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Self | None:
        """This head, if a model from elsewhere has it. `values` is its whole config file."""
        return cls(tokenizer, config.max_position_embeddings)

    def describes(self, values: dict[str, Any], params: Params, config: ModelConfig) -> bool:
        """Whether a config file still is what this head wrote."""
        entries = self.exported_config(config)
        kept = all(
            values.get(key) == entries[key]
            for key in ("id2label", "problem_type")
            if key in entries
        )
        return kept and "".join(values.get("architectures", [])).endswith(self.architecture(params))

    def as_published(self, max_length: int, prompt: str, activation: str | None) -> Self:
        """This head of an imported model, given how its own library runs it."""
        return dataclasses.replace(self, max_length=min(self.max_length, max_length))

    def architecture(self, params: Params) -> str:
        """The end of its class name in transformers."""
        return NO_HEAD

    def stock_config(self, config: ModelConfig) -> dict[str, Any]:
        """What that class needs in `config.json`."""
        return {}

    def exported_config(self, config: ModelConfig) -> dict[str, Any]:
        """`stock_config`, as far as a stock class may act on it."""
        return self.stock_config(config)

    def exported_tokenizer(self, config: ModelConfig) -> Tokenizer:
        """With the conventions by which transformers feeds the trained model as this head does."""
        positions = config.max_position_embeddings
        return self.tokenizer.with_bert_frame().with_conventions(
            max_length=positions, keeps_tail=False
        )

    def exported(self, params: Params) -> tuple[Self, Params]:
        """The same function, with anything that only training needs folded into the weights."""
        return self, params

    def usage(self) -> str:
        """PyTorch lines that use the model in `folder`, for its card."""
        options = f", tokenize_kwargs=dict({tokenizer_options(self.tokenizer, self.max_length)})"
        return pipeline_usage("feature-extraction", '"Some text."', options)

    @property
    def spare_parts(self) -> tuple[str, ...]:
        """Parts that are saved with the model, yet never computed."""
        return ("pooler",)

    def parameter_shapes(self, config: ModelConfig) -> Params:
        lengths = np.ones((1, 1), np.int32)
        batch = Batch(np.zeros((1, 8), np.int32), lengths, lengths, {}, {})
        return parameter_shapes(config, self.use_every_part, batch)

    def use_every_part(self, bert: Bert, batch: Batch) -> object:
        """Only the parts that this calls have parameters."""
        return bert.pooler(bert.encoder(batch)[-1])

    # Prediction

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


def tokenizer_options(tokenizer: Tokenizer, max_length: int | None = None) -> str:
    """The arguments with which transformers' tokenizer gives our ids."""
    options = [f"truncation=True, max_length={max_length}"] if max_length else []
    # This keeps a spelled [SEP] as text, but it would split markers too.
    return ", ".join([*options, f"split_special_tokens={not tokenizer.markers}"])


def pipeline_usage(task: str, arguments: str, options: str = "") -> str:
    return (
        "from transformers import pipeline\n\n"
        f'result = pipeline("{task}", folder{options})({arguments})'
    )
