"""A model as one value: config, parameters, tokenizer and head."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bert_jax.interop import huggingface, sentence_transformers, word2vec
from bert_jax.interop.card import model_card
from bert_jax.interop.sentence_transformers import Recipe
from bert_jax.model.bert import Params, count_parameters
from bert_jax.model.config import ModelConfig
from bert_jax.system.writing import whole_folder, write_json
from bert_jax.tasks.common.head import Head
from bert_jax.text.tokenizer import Tokenizer

FORMAT_VERSION = 1
DETAILS_KEY = "bert_jax"
IMPORTED_KEY = "imported_from"  # in a history


@dataclass(frozen=True)
class Bundle:
    config: ModelConfig
    task: Head  # with the tokenizer
    params: Params  # empty for the blueprint beside checkpoints
    history: dict[str, Any] = field(default_factory=dict)  # origin, steps and scores
    recipe: Recipe = field(default_factory=Recipe)
    other_keys: dict[str, Any] = field(default_factory=dict)  # of an imported `config.json`

    @property
    def is_imported(self) -> bool:
        """Whether another library trained it last, and so decides how it is fed."""
        return IMPORTED_KEY in self.history

    def save(self, folder: Path) -> None:
        """Writes the model's folder, whole or not at all."""
        with whole_folder(folder) as draft:
            self.write(draft)

    def write(self, folder: Path) -> None:
        task, params = self.task.exported(self.params) if self.params else (self.task, {})
        config, positions = self.config, self.config.max_position_embeddings
        details = {"format_version": FORMAT_VERSION} | task.details | {"history": self.history}
        tokenizer = task.tokenizer if self.is_imported else task.exported_tokenizer(config)
        tokenizer.save(folder, tokenizer.conventions.length_within(positions))
        library, kind = _WRITERS[task.kind](self, folder, task, params, tokenizer, details)
        if params:
            self.recipe.write(folder)
            usage = task.predictor(config).usage()
            if self.recipe.kind == "SentenceTransformer" and task.name == Head.name:
                library, usage = "sentence-transformers", sentence_transformers.USAGE
            facts = count_parameters(params), tokenizer.describe(), usage, self.history
            card = model_card(library, f"{kind}, {task.describe(config)}", *facts)
            (folder / "README.md").write_text(card, encoding="utf-8")


def _write_encoder(
    bundle: Bundle, folder: Path, task: Head, params: Params, tokenizer: Tokenizer, details: dict
) -> tuple[str, str]:
    config, stock = bundle.config, task.architecture(params)
    own = {"pad_token_id": tokenizer.pad_id, DETAILS_KEY: details}
    huggingface.write_config(
        folder, config, stock, task.exported_config(config) | bundle.other_keys | own
    )
    huggingface.write_weights(folder, params, config, stock)
    return "transformers", config.model_type.upper()


def _write_vectors(
    bundle: Bundle, folder: Path, task: Head, params: Params, tokenizer: Tokenizer, details: dict
) -> tuple[str, str]:
    sizes = {"vocab_size": bundle.config.vocab_size, "hidden_size": bundle.config.hidden_size}
    write_json(folder / huggingface.CONFIG_FILE, task.sized(sizes) | {DETAILS_KEY: details})
    if params:
        word2vec.write_vectors(folder, params, tokenizer)
    return "gensim", "Word2Vec"


# By `Head.kind`. Each returns the library that opens its files, and a name for the model's card.
_WRITERS = {"encoder": _write_encoder, "vectors": _write_vectors}
