"""What the lines of all model cards share."""

from bert_jax.text.tokenizer import Tokenizer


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
