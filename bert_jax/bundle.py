"""A model as one value: config, parameters, tokenizer and head."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bert_jax.interop import huggingface, word2vec
from bert_jax.interop.card import model_card
from bert_jax.interop.sentence_transformers import Recipe
from bert_jax.model.bert import Params, count_parameters
from bert_jax.model.config import ModelConfig
from bert_jax.storage import whole_folder, write_json
from bert_jax.tasks.head import Head
from bert_jax.tasks.protocol import TableTask

FORMAT_VERSION = 1
DETAILS_KEY = "bert_jax"


@dataclass(frozen=True)
class Bundle:
    config: ModelConfig
    task: Head  # with the tokenizer
    params: Params  # empty for the blueprint beside checkpoints
    history: dict[str, Any] = field(default_factory=dict)  # origin, steps and scores
    recipe: Recipe = field(default_factory=Recipe)

    def save(self, folder: Path) -> None:
        """Writes the model's folder, whole or not at all."""
        with whole_folder(folder) as draft:
            self.write(draft)

    def write(self, folder: Path) -> None:
        task, params = self.task.exported(self.params) if self.params else (self.task, {})
        config, tokenizer = self.config, task.tokenizer
        details = {"format_version": FORMAT_VERSION} | task.details | {"history": self.history}
        tokenizer.save(folder, config.max_position_embeddings)
        if isinstance(task, TableTask):
            library, kind = "gensim", "Word2Vec"
            sizes = {"vocab_size": config.vocab_size, "hidden_size": config.hidden_size}
            write_json(folder / huggingface.CONFIG_FILE, task.sized(sizes) | {DETAILS_KEY: details})
            if params:
                word2vec.write_vectors(folder, params, tokenizer)
        else:
            library, kind, stock = (
                "transformers",
                config.model_type.upper(),
                task.architecture(params),
            )
            extra = {"pad_token_id": tokenizer.pad_id} | task.stock_config(config)
            huggingface.write_config(folder, config, stock, extra | {DETAILS_KEY: details})
            huggingface.write_weights(folder, params, config, stock)
        if params:
            self.recipe.write(folder)
            facts = count_parameters(params), tokenizer.describe(), task.usage(), self.history
            card = model_card(library, f"{kind}, {task.describe(config)}", *facts)
            (folder / "README.md").write_text(card, encoding="utf-8")
