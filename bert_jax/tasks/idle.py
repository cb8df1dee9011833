"""Which config keys have no effect on a run, given its task and its other keys."""

from bert_jax.config import Settings, key_types
from bert_jax.tasks import TASKS, task_named


def idle_keys(settings: Settings) -> dict[str, str]:
    """Each such key, whether it is set or not, and why."""
    task, train = task_named(settings.task), settings.train
    of_others = {key for other in TASKS.values() for key in other.keys} - {*task.keys}
    idle = dict.fromkeys(sorted(of_others), f"`{task.name}` does not use it")

    origins = ("init_from", "init_vectors", "tokenizer")
    if origin := next((key for key in origins if getattr(settings, key)), None):
        learning = [key for key in key_types(Settings) if key.startswith("vocab.")]
        idle |= dict.fromkeys(learning, f"{origin} brings the vocabulary")
    elif settings.vocab.kind != "word":
        idle["vocab.min_count"] = "it applies to vocab.kind=word"
    if task.counts_words:
        idle.pop("vocab.min_count", None)

    if settings.init_from:
        idle.setdefault("train.start", "init_from brings the weights")
    elif train.recipe == "quick":
        idle.setdefault("train.recipe", "it needs init_from")
    if train.freeze == "encoder":
        idle.setdefault("train.layer_decay", "train.freeze leaves no layer to learn")
    if train.dropout is False:
        idle.setdefault("train.attention_dropout", "train.dropout is false")
    elif settings.model.get("attention_probs_dropout_prob") == 0:
        idle.setdefault("train.attention_dropout", "model.attention_probs_dropout_prob is 0")
    return idle
