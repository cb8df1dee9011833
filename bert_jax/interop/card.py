"""The model card: only what is known of the model, and what was measured."""

from typing import Any

from bert_jax.model.config import ModelConfig
from bert_jax.storage import to_json


def model_card(
    config: ModelConfig, parameters: int, tokenizer: str, usage: str, history: dict[str, Any]
) -> str:
    sections = [
        "---\nlibrary_name: transformers\ntags:\n- bert-jax\n---",
        f"# {config.model_type.upper()}, {config.num_hidden_layers} layers of {config.hidden_size}",
        f"{parameters:,} parameters, without pretraining heads. Tokenizer: {tokenizer}.",
        "## Use",
        f'```python\nfolder = "."  # this model\'s folder or hub name\n{usage}\n```',
    ]
    if history:
        # In JSON no user's label or file name can start a line, so none can end the code block.
        sections += ["## Origin and scores", f"```json\n{to_json(history, indent=2)}\n```"]
    return "\n\n".join(sections) + "\n"
