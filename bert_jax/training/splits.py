"""Finding the rows to evaluate on, in files or in prepared records."""

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.rows.records import is_records, open_records
from bert_jax.rows.shards import Dataset, Shards
from bert_jax.system.storage import as_path
from bert_jax.tasks import task_named
from bert_jax.tasks.common.head import Head
from bert_jax.text.tokenizer import Tokenizer


def read_split(
    head: Head, source: str, data: DataSettings, config: ModelConfig, name: str = "eval"
) -> Shards:
    """Rows to evaluate on: from files, or the split of that name in prepared records."""
    reader = task_named(head.name).reader(head)
    if not is_records(source):
        return Shards.in_memory(reader.read(source, data, config), head.tokenizer)
    dataset = open_records(as_path(source))
    require_match(source, dataset, head.name, head.tokenizer)
    if name not in dataset.splits:
        raise UserError(f"The records in {source} have no {name} split. Give the files instead.")
    return reader.read_records(dataset, name, source, data)


def require_match(folder: str, dataset: Dataset, task: str, tokenizer: Tokenizer | None) -> None:
    if dataset.details["task"] != task:
        raise UserError(f"The records in {folder} are for {dataset.details['task']}, not {task}.")
    if tokenizer and tokenizer.fingerprint != dataset.tokenizer.fingerprint:
        raise UserError(
            f"The records in {folder} were made with another tokenizer. "
            "Prepare them again with this model's."
        )
