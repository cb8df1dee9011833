"""Groups of the config keys that only some tasks use. `Task.keys` lists a task's."""

from bert_jax.config import key_types
from bert_jax.model.config import ModelConfig

ENCODER = (
    *("init_from", "init_vectors", "model_config"),
    *("train.optimizer", "train.weight_decay", "train.clip_norm", "train.layer_decay"),
    *("train.dropout", "train.attention_dropout", "train.freeze", "train.start"),
    *("train.precision", "train.attention", "train.accumulation", "train.remat", "train.patience"),
    *(f"model.{key}" for key in key_types(ModelConfig) if key not in ("hidden_size", "vocab_size")),
)
LABELLED = (*ENCODER, "data.label", "data.fold")
FINE_TUNING = (*LABELLED, "train.recipe", "train.trial")
SENTENCE = (
    *(*FINE_TUNING, "data.text_pair", "data.keep"),
    *("head.pooling", "head.layers", "head.dropout"),
)
CLASSES = ("data.label_names", "train.class_weights")
