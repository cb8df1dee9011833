"""How a head is written for other libraries, and recognised in what they wrote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Generic

from bert_jax.interop import huggingface
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.tasks.cards.pipelines import pipeline_usage, tokenizer_options
from bert_jax.tasks.common.head import AnyHead, Head
from bert_jax.text.tokenizer import Tokenizer

Fetch = Callable[[Sequence[str]], Path]  # a model's folder, with the files of these patterns


@dataclass(frozen=True)
class Export(Generic[AnyHead]):
    """By itself, that of a bare encoder."""

    library: ClassVar[str] = "transformers"

    head: AnyHead

    def folded(self, params: Params) -> tuple[AnyHead, Params]:
        """The same function, with anything that only training needs folded into the weights."""
        return self.head, params

    def architecture(self, params: Params) -> str:
        """The end of its class name in transformers."""
        return huggingface.NO_HEAD

    def config_entries(self, config: ModelConfig) -> dict[str, Any]:
        """What that class needs in `config.json`."""
        return {}

    def tokenizer(self, config: ModelConfig) -> Tokenizer:
        """With the conventions by which transformers feeds the trained model as this head does."""
        framed = self.head.tokenizer.with_bert_frame()
        return framed.with_conventions(max_length=config.max_position_embeddings, keeps_tail=False)

    def write(self, folder: Path, config: ModelConfig, params: Params, entries: dict) -> None:
        """Writes `config.json`, with these further entries, and the weights."""
        stock, padding = self.architecture(params), {"pad_token_id": self.head.tokenizer.pad_id}
        entries = self.config_entries(config) | entries | padding
        huggingface.write_config(folder, config, stock, entries)
        huggingface.write_weights(folder, params, config, stock)

    def title(self, config: ModelConfig) -> str:
        return f"{config.model_type.upper()}, {self.head.describe(config)}"

    def usage(self, config: ModelConfig) -> str:
        """Lines that use the model in `folder`, for its card."""
        options = tokenizer_options(self.head.tokenizer, self.head.max_length)
        options = f", tokenize_kwargs=dict({options})"
        return pipeline_usage("feature-extraction", '"Some text."', options)

    def as_trained(
        self, config: ModelConfig, params: Params
    ) -> tuple[AnyHead, ModelConfig, Params]:
        """A model that was read back, without what `write` added for other libraries."""
        return self.head, config, params

    def read_own_format(self, fetch: Fetch) -> Params | None:
        """The parameters, if `write` does not store them as transformers does."""
        return None

    @classmethod
    def recognize(
        cls, tokenizer: Tokenizer, config: ModelConfig, values: dict[str, Any], params: Params
    ) -> Head | None:
        """This head, if a model from elsewhere has it. `values` is its whole config file."""
        return None

    def describes(self, values: dict[str, Any], params: Params, config: ModelConfig) -> bool:
        """Whether a config file still is what this head wrote."""
        entries = self.config_entries(config)
        keys = entries.keys() & {"id2label", "problem_type"}
        kept = all(values.get(key) == entries[key] for key in keys)
        return kept and is_class(values, self.architecture(params))

    def as_published(self, max_length: int, prompt: str, activation: str | None) -> AnyHead:
        """The head of an imported model, given how its own library runs it."""
        return replace(self.head, max_length=min(self.head.max_length, max_length))


def is_class(values: dict[str, Any], architecture: str) -> bool:
    """Whether a config file names a class with this ending."""
    return "".join(values.get("architectures") or "").endswith(architecture)
