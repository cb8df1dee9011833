"""A model as one value: config, parameters, tokenizer and head."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bert_jax.interop import huggingface
from bert_jax.interop.card import model_card
from bert_jax.interop.sentence_transformers import Recipe
from bert_jax.model.bert import Params, count_parameters
from bert_jax.model.config import ModelConfig
from bert_jax.storage import whole_folder
from bert_jax.tasks.head import Head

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
        """Writes a Hugging Face folder, whole or not at all."""
        with whole_folder(folder) as draft:
            self.write(draft)

    def write(self, folder: Path) -> None:
        task, params = self.task.exported(self.params) if self.params else (self.task, {})
        tokenizer, architecture = task.tokenizer, task.architecture(params)
        details = {"format_version": FORMAT_VERSION} | task.details | {"history": self.history}
        extra = {"pad_token_id": tokenizer.pad_id} | task.stock_config(self.config)
        huggingface.write_config(folder, self.config, architecture, extra | {DETAILS_KEY: details})
        tokenizer.save(folder, self.config.max_position_embeddings)
        if params:
            huggingface.write_weights(folder, params, self.config, architecture)
            self.recipe.write(folder)
            facts = count_parameters(params), tokenizer.describe(), task.usage(), self.history
            (folder / "README.md").write_text(model_card(self.config, *facts), encoding="utf-8")
