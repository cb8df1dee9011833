"""Any MODEL as a bundle: a workdir, a Hugging Face folder, a hub name or a TF1 checkpoint."""

from pathlib import Path
from typing import Any

import numpy as np

from bert_jax.bucket import in_bucket
from bert_jax.bundle import DETAILS_KEY, FORMAT_VERSION, Bundle
from bert_jax.console import say
from bert_jax.errors import UserError
from bert_jax.hub import local_folder
from bert_jax.interop import huggingface, sentence_transformers, tf1, word2vec
from bert_jax.interop.names import from_torch, torch_names
from bert_jax.model.bert import by_path, from_paths
from bert_jax.model.config import ModelConfig, model_keys
from bert_jax.storage import read_json, require_version
from bert_jax.tasks import recognize, saved_head
from bert_jax.tasks.head import Head
from bert_jax.tasks.protocol import TableTask
from bert_jax.text.importers import TOKENIZER_PATTERNS, load_tokenizer
from bert_jax.training.workdir import Workdir, saved_steps


def load_bundle(source: str | Path, step: int | None = None) -> Bundle:
    """`step` chooses one of a workdir's checkpoints."""
    workdir = Workdir(source)
    if not workdir.identity.exists():
        if step is not None:
            raise UserError(f"{source} is not a workdir, so it has no checkpoints to choose from.")
        return _from_folder(source)
    if step is None and workdir.is_finished:
        return _from_folder(workdir.model)
    return _from_checkpoint(workdir, workdir.last_step if step is None else step)


def load_blueprint(workdir: Workdir) -> Bundle:
    """All of a run's model but its parameters."""
    values = read_json(workdir.blueprint / huggingface.CONFIG_FILE)
    config, task = _config(values, workdir.blueprint), _saved_head(workdir.blueprint, values)
    return Bundle(config, task, {}, values[DETAILS_KEY].get("history", {}))


def _from_checkpoint(workdir: Workdir, step: int) -> Bundle:
    # A finished model does not wait for these imports.
    from bert_jax.training.checkpoint import read_params
    from bert_jax.training.writers import read_metrics

    if step not in (steps := saved_steps(workdir.checkpoints)):
        have = f"checkpoints only of steps {', '.join(map(str, steps))}"
        raise UserError(f"{workdir.path} has {have if steps else 'no checkpoint yet'}.")
    blueprint = load_blueprint(workdir)
    history = blueprint.history | {"steps": step}
    for line in read_metrics(workdir.metrics):
        if line["step"] == step:
            history |= {key: line[key] for key in ("tokens", "eval") if key in line}
    task, params = blueprint.task.exported(read_params(workdir.checkpoints, step))
    return Bundle(blueprint.config, task, params, history)


def _from_folder(source: str | Path) -> Bundle:
    folder = local_folder(source, (*TOKENIZER_PATTERNS, *sentence_transformers.PATTERNS))
    task = None
    if tf1.is_checkpoint(folder) and not huggingface.weight_files(folder):
        config = _config(values := tf1.read_config(folder), source)
        tensors = tf1.read_tensors(folder)
    elif (folder / huggingface.CONFIG_FILE).is_file():
        # Another architecture is refused before its weights are downloaded.
        config = _config(values := read_json(folder / huggingface.CONFIG_FILE), source)
        task = _saved_head(folder, values) if DETAILS_KEY in values else None
        if isinstance(task, TableTask):
            files = local_folder(source, (word2vec.VECTORS_FILE, word2vec.CONTEXTS_FILE))
            params = word2vec.read_vectors(files, task.tokenizer)
            return Bundle(config, task, params, values[DETAILS_KEY]["history"])
        tensors = huggingface.read_tensors(_weight_files(source, folder))
    else:
        raise UserError(
            f"{source} holds no model: no config.json, and no bert_config.json beside a TF1 "
            "checkpoint. Give a model's folder, a workdir or a hub name."
        )

    found, unused = from_torch(tensors, config)
    params = from_paths(found)
    # transformers copies our details into what it saves, even after giving the model a new head.
    if not (task and task.describes(values, params, config)):
        task = recognize(task.tokenizer if task else load_tokenizer(folder), config, values, params)
    _check(source, config, task, found, unused)
    history = values.get(DETAILS_KEY, {}).get("history") or {"imported_from": public_name(source)}
    return Bundle(config, task, params, history, sentence_transformers.Recipe.read(folder))


def public_name(source: str | Path) -> str:
    """A hub name, or the end of a path: a shared model should not reveal its maker's folders."""
    return ",".join(
        Path(part).name if Path(part).is_absolute() or in_bucket(part) else part
        for part in str(source).split(",")
    )


def _weight_files(source: str | Path, folder: Path) -> list[Path]:
    for patterns in huggingface.WEIGHT_PATTERNS:
        if files := huggingface.weight_files(local_folder(source, patterns)):
            return files
    raise UserError(f"{source} has no weights: neither model.safetensors nor pytorch_model.bin.")


def _config(values: dict[str, Any], source: str | Path) -> ModelConfig:
    keys = model_keys(values, source)
    if "vocab_size" not in keys:
        raise UserError(f"The config in {source} is not a model's: it has no vocab_size.")
    return ModelConfig(**keys)


def _saved_head(folder: Path, values: dict[str, Any]) -> Head:
    details = values[DETAILS_KEY]
    require_version(details["format_version"], FORMAT_VERSION, folder)
    return saved_head(load_tokenizer(folder), details)


def _check(
    source: str | Path,
    config: ModelConfig,
    task: Head,
    found: dict[str, np.ndarray],
    unused: list[str],
) -> None:
    if task.tokenizer.vocab_size > config.vocab_size:
        raise UserError(
            f"The tokenizer in {source} has {task.tokenizer.vocab_size:,} pieces, and the model "
            f"only {config.vocab_size:,}. Put the model's own tokenizer files there."
        )
    remedy = "Restore the config that came with these weights."
    names = torch_names(config)
    for path, expected in by_path(task.parameter_shapes(config)).items():
        if path not in found and not path.startswith(task.spare_parts):
            raise UserError(f"{source} lacks the tensor {names[path]}. {remedy}")
        if path in found and found[path].shape != expected.shape:
            raise UserError(
                f"In {source}, {names[path]} has sizes {found[path].shape}, but the config "
                f"implies {expected.shape}. {remedy}"
            )
    if extra := next((name for name in unused if "encoder.layer." in name), None):
        raise UserError(f"{source} holds {extra}, for which its config has no place. {remedy}")
    if unused:
        say(f"Tensors of {source} that go unused: {', '.join(unused)}")
