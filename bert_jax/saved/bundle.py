"""A model as one value: config, parameters, tokenizer and head."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from bert_jax.interop import sentence_transformers
from bert_jax.interop.card import model_card
from bert_jax.interop.sentence_transformers import Recipe
from bert_jax.model.bert import Params, count_parameters
from bert_jax.model.config import ModelConfig
from bert_jax.system.writing import whole_folder
from bert_jax.tasks import export_of
from bert_jax.tasks.common.head import BareEncoder, Head
from bert_jax.text.tokenizer import Tokenizer

FORMAT_VERSION = 2
DETAILS_KEY = "bert_jax"
IMPORTED_KEY = "imported_from"  # in a history


@dataclass(frozen=True)
class Bundle:
    config: ModelConfig
    head: Head  # with the tokenizer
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

    def calibrated(self) -> "Bundle":
        """Given the parameters of a step: with the calibration that its held-out scores state."""
        scores = self.history.get("eval", {})
        if "temperature" not in scores:
            return self
        layer = {name: x / scores["temperature"] for name, x in self.params["classifier"].items()}
        head, params = self.head.with_thresholds(scores), self.params | {"classifier": layer}
        return replace(self, head=head, params=params)

    def folded(self) -> "Bundle":
        """The same function, without what only training needs."""
        head, params = export_of(self.head).folded(self.params)
        return replace(self, head=head, params=params)

    def write(self, folder: Path) -> None:
        model = self.folded() if self.params else self
        config, export = self.config, export_of(model.head)
        tokenizer = model.head.tokenizer if self.is_imported else export.tokenizer(config)
        tokenizer.save(folder, tokenizer.conventions.length_within(config.max_position_embeddings))
        details = {"format_version": FORMAT_VERSION, **model.head.details, "history": self.history}
        export.write(folder, config, model.params, self.other_keys | {DETAILS_KEY: details})
        if self.params:
            self.recipe.write(folder)
            (folder / "README.md").write_text(model._card(tokenizer), encoding="utf-8")

    def _card(self, tokenizer: Tokenizer) -> str:
        export = export_of(self.head)
        library, usage = export.library, export.usage(self.config)
        if self.recipe.kind == "SentenceTransformer" and isinstance(self.head, BareEncoder):
            library, usage = "sentence-transformers", sentence_transformers.USAGE
        facts = count_parameters(self.params), tokenizer.describe(), usage, self.history
        return model_card(library, export.title(self.config), *facts)
