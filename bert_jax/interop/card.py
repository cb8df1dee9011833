"""The model card: only what is known of the model, and what was measured."""

from typing import Any

from bert_jax.system.storage import to_json


def model_card(
    library: str, title: str, parameters: int, tokenizer: str, usage: str, history: dict[str, Any]
) -> str:
    sections = [
        f"---\nlibrary_name: {library}\ntags:\n- bert-jax\n---",
        f"# {title}",
        f"{parameters:,} parameters, without pretraining heads. Tokenizer: {tokenizer}.",
        "## Use",
        f'```python\nfolder = "."  # this model\'s folder or hub name\n{usage}\n```',
    ]
    if history:
        # In JSON no user's label or file name can start a line, so none can end the code block.
        sections += ["## Origin and scores", f"```json\n{to_json(history, indent=2)}\n```"]
    return "\n\n".join(sections) + "\n"
