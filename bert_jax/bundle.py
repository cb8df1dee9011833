"""A model as one value: config, parameters, tokenizer and task, saved and loaded."""

from dataclasses import dataclass
from pathlib import Path

from bert_jax.errors import UserError
from bert_jax.interop import huggingface
from bert_jax.model.bert import Params
from bert_jax.model.config import ModelConfig, model_keys
from bert_jax.storage import read_json, require_version, whole_folder
from bert_jax.tasks import task_type
from bert_jax.tasks.protocol import Task
from bert_jax.text.importers import load_tokenizer
from bert_jax.training.checkpoint import read_params
from bert_jax.training.workdir import Workdir

FORMAT_VERSION = 1
DETAILS_KEY = "bert_jax"


@dataclass(frozen=True)
class Bundle:
    config: ModelConfig
    task: Task  # with the tokenizer
    params: Params

    def save(self, folder: Path) -> None:
        """Writes a Hugging Face folder, whole or not at all."""
        details = {"format_version": FORMAT_VERSION} | self.task.details
        extra = {"pad_token_id": self.task.tokenizer.pad_id, DETAILS_KEY: details}
        with whole_folder(folder) as draft:
            huggingface.write_config(draft, self.config, self.task.architecture, extra)
            self.task.tokenizer.save(draft, self.config.max_position_embeddings)
            if self.params:
                huggingface.write_weights(draft, self.params)


def load_bundle(source: str | Path) -> Bundle:
    """Loads a workdir, unfinished too, or a model folder."""
    workdir = Workdir(source)
    if workdir.identity.exists() and not workdir.is_finished:
        if not workdir.last_step:
            raise UserError(f"{source} has no checkpoint yet. Let the run train for longer.")
        params = read_params(workdir.checkpoints, workdir.last_step)
        return Bundle(*_read_blueprint(workdir.blueprint), params)
    folder = workdir.model if workdir.identity.exists() else workdir.path
    config, task = _read_blueprint(folder)
    return Bundle(config, task, huggingface.read_weights(folder, task.parameter_shapes(config)))


def _read_blueprint(folder: Path) -> tuple[ModelConfig, Task]:
    path = folder / huggingface.CONFIG_FILE
    if not path.is_file() or DETAILS_KEY not in (values := read_json(path)):
        raise UserError(f"{folder} is neither a workdir nor a model that bert-jax saved.")
    details = values[DETAILS_KEY]
    require_version(details["format_version"], FORMAT_VERSION, folder)
    task = task_type(details["task"]).from_details(load_tokenizer(folder), details)
    return ModelConfig(**model_keys(values)), task
