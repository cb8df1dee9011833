"""Settling the architecture from a size, `model.*`, `model_config` and `init_from`."""

import dataclasses
from typing import Any

from bert_jax.config import Settings
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig, model_keys
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.loading import load_bundle
from bert_jax.system.storage import as_path, read_json
from bert_jax.tasks import task_named
from bert_jax.text.tokenizer import Tokenizer

_TUNABLE = ("hidden_dropout_prob", "attention_probs_dropout_prob", "initializer_range")


class Architecture:
    """What the settings say of the model, checked before the tokenizer is known."""

    def __init__(self, settings: Settings, pretrained: Bundle | None) -> None:
        self._keys = dict(settings.model)
        self.earlier_head = pretrained.head if pretrained else None  # that of `init_from`
        if settings.model_config:
            keys = model_keys(read_json(as_path(settings.model_config)), settings.model_config)
            if pretrained:  # "gelu" is one function to Google and another to transformers.
                keys.pop("hidden_act", None)
            self._inherit(keys, "model_config")
        if pretrained:
            self._inherit(dataclasses.asdict(pretrained.config), "init_from")
        else:
            self._keys = task_named(settings.task).head.sized(self._keys)
        self.draft = self._config(settings.data.max_length or 0, 1)

    def config(self, tokenizer: Tokenizer, max_length: int) -> ModelConfig:
        config = self._config(max_length, tokenizer.vocab_size)
        if config.vocab_size < tokenizer.vocab_size:
            raise UserError(
                f"model.vocab_size is {config.vocab_size:,}, but the tokenizer has "
                f"{tokenizer.vocab_size:,} pieces. Unset it, or set vocab.size to learn fewer."
            )
        return config

    def _config(self, max_length: int, vocab_size: int) -> ModelConfig:
        derived = ModelConfig(vocab_size, max_position_embeddings=max(512, max_length))
        config = dataclasses.replace(derived, **self._keys)
        if max_length > config.max_position_embeddings:
            raise UserError(
                f"Examples are up to {max_length} tokens long, but the model has only "
                f"{config.max_position_embeddings} positions. Lower data.max_length."
            )
        return config

    def _inherit(self, keys: dict[str, Any], origin: str) -> None:
        conflicts = [
            f"model.{key} is {value}, not {keys[key]}"
            for key, value in self._keys.items()
            if key not in _TUNABLE and keys.get(key, value) != value
        ]
        if conflicts:
            raise UserError(
                f"The architecture conflicts with {origin}: {'; '.join(conflicts)}. "
                "Leave out the size and those keys."
            )
        self._keys = keys | self._keys


def starting_point(settings: Settings) -> tuple[Architecture, Bundle | None]:
    """The second is what `init_from` or `init_vectors` names."""
    _check_origins(settings)
    source = settings.init_from or settings.init_vectors
    pretrained = load_bundle(source) if source else None
    if pretrained and pretrained.head.kind != ("vectors" if settings.init_vectors else "encoder"):
        kind, key = ("an encoder", "from") if settings.init_vectors else ("vectors", "vectors")
        raise UserError(f"{source} holds {kind}. Give it as init_{key}.")
    return Architecture(settings, pretrained if settings.init_from else None), pretrained


def training_config(config: ModelConfig, settings: Settings) -> ModelConfig:
    """With the dropout that training will use, as far as is known before the data is read."""
    hidden, attention = settings.train.dropout is not False, settings.train.attention_dropout
    attention = asks_for_attention_dropout(settings) if attention is None else attention
    return config.with_dropout(hidden, hidden and attention)


def asks_for_attention_dropout(settings: Settings) -> bool:
    """A rate that merely comes with `init_from` gains nothing, and rules out most fused kernels."""
    described = settings.model_config and not settings.init_from
    return bool(settings.model.get("attention_probs_dropout_prob") or described)


def _check_origins(settings: Settings) -> None:
    if settings.init_vectors and (
        settings.init_from or settings.train.start not in (None, "counted")
    ):
        raise UserError("init_vectors starts a new encoder. Unset init_from and train.start.")
