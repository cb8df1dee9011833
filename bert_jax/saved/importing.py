"""The head of a model that another library saved, set to give that library's results."""

from dataclasses import replace
from typing import Any

from bert_jax.errors import UserError
from bert_jax.interop.sentence_transformers import Recipe
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig
from bert_jax.saved.bundle import DETAILS_KEY
from bert_jax.tasks import export_of, recognize
from bert_jax.tasks.common.head import Head
from bert_jax.text.tokenizer import Tokenizer


def imported_head(
    source: object,
    known: Head | Tokenizer,
    config: ModelConfig,
    values: dict[str, Any],
    params: Params,
    recipe: Recipe,
) -> Head:
    """`known` is the head where our details still describe it, else only its tokenizer."""
    tokenizer = known.tokenizer if isinstance(known, Head) else known
    if not tokenizer.frames_like_bert(paired=False):
        raise UserError(
            f"The tokenizer of {source} frames a text as {' '.join(tokenizer.encode('a').tokens)}. "
            "bert-jax has only BERT's frame: [CLS] a [SEP]."
        )
    positions = config.max_position_embeddings
    length, prompt = tokenizer.conventions.length_within(positions), ""
    if recipe.kind == "CrossEncoder":
        _require_reproducible(recipe, tokenizer)
        length, prompt = min(recipe.max_length or length, positions), recipe.prompt

    outputs = len(params.get("classifier", {}).get("bias", ()))
    activation = _activation(source, values, recipe, outputs)
    is_cross_encoder = recipe.kind == "CrossEncoder" or (outputs == 1 and activation)
    if outputs == 1 and values.get("problem_type") == "single_label_classification":
        activation = activation or "Sigmoid"  # as in `pipeline`
    if outputs == 1 and activation:
        values = values | {"problem_type": "regression"}
    elif activation == "Sigmoid":
        values, activation = values | {"problem_type": "multi_label_classification"}, None

    head = known if isinstance(known, Head) else recognize(tokenizer, config, values, params)
    if is_cross_encoder and head.reads_pairs and DETAILS_KEY not in values:
        head = replace(head, columns={"text": "text", "text_pair": "text_pair"})
    return export_of(head).as_published(length, prompt, activation)


def _activation(source: object, values: dict[str, Any], recipe: Recipe, outputs: int) -> str | None:
    """What CrossEncoder applies to the scores, if the model's files show that it is one."""
    if recipe.kind == "CrossEncoder":
        activation = recipe.activation(values) or ("Sigmoid" if outputs == 1 else "Identity")
    elif values.get("problem_type") or not outputs:
        return None  # transformers has trained it since, and ignores any earlier activation.
    else:
        activation = recipe.activation(values) or ""
    if activation not in ("", "Identity", "Sigmoid"):
        raise UserError(
            f"{source} has the activation_fn {activation}. bert-jax has Identity and Sigmoid."
        )
    return activation or None


def _require_reproducible(recipe: Recipe, tokenizer: Tokenizer) -> None:
    remedy = "Use a copy of its folder without modules.json, to run only its transformer."
    recipe.require_supported(remedy)
    if recipe.lowercase and not tokenizer.lowercase:
        raise UserError(f"This cross-encoder has do_lower_case, and a cased tokenizer. {remedy}")
