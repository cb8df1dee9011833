"""Any MODEL as a bundle: a workdir, a Hugging Face folder, a hub name or a TF1 checkpoint."""

import posixpath
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from bert_jax.errors import UserError
from bert_jax.interop import huggingface, sentence_transformers, tf1
from bert_jax.interop.names import from_torch, torch_names
from bert_jax.model.bert import Params, by_path, from_paths
from bert_jax.model.config import ModelConfig
from bert_jax.saved.bundle import DETAILS_KEY, FORMAT_VERSION, IMPORTED_KEY, Bundle
from bert_jax.saved.importing import imported_head
from bert_jax.saved.workdir import Workdir, saved_steps
from bert_jax.system.bucket import in_bucket
from bert_jax.system.console import say
from bert_jax.system.hub import local_folder
from bert_jax.system.storage import optional_json, read_json, require_version
from bert_jax.tasks import export_of, saved_head
from bert_jax.tasks.common.head import Head
from bert_jax.text.importers import TOKENIZER_PATTERNS, load_tokenizer
from bert_jax.text.tokenizer import CONFIG_FILE as TOKENIZER_CONFIG_FILE


def load_bundle(source: str | Path, step: int | None = None) -> Bundle:
    """`step` chooses one of a workdir's checkpoints. Without it, a workdir gives its best model."""
    workdir = Workdir(source)
    if not workdir.identity.exists():
        if step is not None:
            raise UserError(f"{source} is not a workdir, so it has no checkpoints to choose from.")
        bundle = _from_folder(source)
    elif step is None and workdir.is_finished:
        bundle = _from_folder(workdir.model)
    else:
        bundle = _from_checkpoint(workdir, step)
    _require_sound(source, bundle.params)
    return bundle


def load_blueprint(workdir: Workdir) -> Bundle:
    """All of a run's model but its parameters."""
    values = read_json(workdir.blueprint / huggingface.CONFIG_FILE)
    config = huggingface.read_config(values, workdir.blueprint)
    head = _saved_head(workdir.blueprint, values)
    return Bundle(config, head, {}, values[DETAILS_KEY].get("history", {}))


def _from_checkpoint(workdir: Workdir, asked: int | None) -> Bundle:
    # A finished model does not wait for these imports.
    from bert_jax.training.checkpoint import read_params
    from bert_jax.training.writers import read_metrics

    step = workdir.last_step if asked is None else asked
    if step not in (steps := saved_steps(workdir.checkpoints)):
        have = f"checkpoints only of steps {', '.join(map(str, steps))}"
        raise UserError(f"{workdir.path} has {have if steps else 'no checkpoint yet'}.")
    checkpoint = workdir.checkpoints / str(step)
    has_better = asked is None and (checkpoint / "best").exists()
    params = read_params(workdir.checkpoints, step, "best" if has_better else "params")
    if has_better:
        step = read_json(checkpoint / "progress" / "metadata")["best"]["step"]
    if asked is None:
        say(f"{workdir.path} is unfinished. Its best model so far is that of step {step:,}.")
    blueprint = load_blueprint(workdir)
    history = blueprint.history | {"steps": step}
    for line in read_metrics(workdir.metrics):
        if line["step"] == step:
            history |= {key: line[key] for key in ("tokens", "eval") if key in line}
    return Bundle(blueprint.config, blueprint.head, params, history).calibrated().folded()


def _from_folder(source: str | Path) -> Bundle:
    folder = local_folder(source, (*TOKENIZER_PATTERNS, *sentence_transformers.PATTERNS))
    recipe = sentence_transformers.Recipe.read(folder)

    def files(patterns: Sequence[str]) -> Path:
        inner = recipe.encoder_path
        return local_folder(source, [posixpath.join(inner, name) for name in patterns]) / inner

    if recipe.encoder_path:
        folder = files(TOKENIZER_PATTERNS)
    head = None
    if tf1.is_checkpoint(folder) and not huggingface.weight_files(folder):
        config = huggingface.read_config(values := tf1.read_config(folder), source)
        tokenizer, tensors = load_tokenizer(folder), tf1.read_tensors(folder)
    elif (folder / huggingface.CONFIG_FILE).is_file():
        # Another architecture or tokenizer is refused before the weights are downloaded.
        values = read_json(folder / huggingface.CONFIG_FILE)
        config = huggingface.read_config(values, source)
        head = _saved_head(folder, values) if DETAILS_KEY in values else None
        tokenizer = head.tokenizer if head else load_tokenizer(folder)
        if head and (params := export_of(head).read_own_format(files)):
            return Bundle(config, head, params, values[DETAILS_KEY]["history"])
        tensors = huggingface.read_tensors(_weight_files(source, files))
    else:
        raise UserError(
            f"{source} holds no model: no config.json, and no bert_config.json beside a TF1 "
            "checkpoint. Give a model's folder, a workdir or a hub name."
        )

    found, unused = from_torch(tensors, config)
    params, history = from_paths(found), {IMPORTED_KEY: public_name(source)}
    if head and not _still_describes(head, values, params, config):
        head = None
    elif head and not _is_resaved(values):
        history = values[DETAILS_KEY].get("history", {})
    if head:
        _check(source, config, head, found, unused)
        head, config, params = export_of(head).as_trained(config, params)
    if head and IMPORTED_KEY not in history:
        return Bundle(config, head, params, history, recipe)
    imported = imported_head(source, head or tokenizer, config, values, params, recipe)
    if not head:
        _check(source, config, imported, found, unused)
    return Bundle(config, imported, params, history, recipe, huggingface.other_keys(values))


def _is_resaved(values: dict[str, Any]) -> bool:
    """transformers copies our details into what it saves, even after training a new head."""
    return "transformers_version" in values


def _still_describes(
    head: Head, values: dict[str, Any], params: Params, config: ModelConfig
) -> bool:
    if not export_of(head).describes(values, params, config):
        return False
    if not _is_resaved(values):
        return True
    return set(head.parameter_shapes(config)) <= {*params, *head.spare_parts}


def public_name(source: str | Path) -> str:
    """A hub name, or the end of a path: a shared model should not reveal its maker's folders."""
    return ",".join(
        Path(part).name if Path(part).is_absolute() or in_bucket(part) else part
        for part in str(source).split(",")
    )


def _weight_files(source: str | Path, files: Callable[[Sequence[str]], Path]) -> list[Path]:
    for patterns in huggingface.WEIGHT_PATTERNS:
        if found := huggingface.weight_files(files(patterns)):
            return found
    raise UserError(f"{source} has no weights: neither model.safetensors nor pytorch_model.bin.")


def _saved_head(folder: Path, values: dict[str, Any]) -> Head:
    details, tokenizer = values[DETAILS_KEY], load_tokenizer(folder)
    require_version(details["format_version"], FORMAT_VERSION, folder)
    if not (_is_resaved(values) or IMPORTED_KEY in details.get("history", {})):
        # A release that did not write this key split markers in training.
        if "split_special_tokens" not in optional_json(folder / TOKENIZER_CONFIG_FILE):
            tokenizer = tokenizer.with_conventions(splits_markers=True)
        tokenizer = tokenizer.with_bert_frame()
    return saved_head(tokenizer, details)


def _require_sound(source: str | Path, params: Params) -> None:
    """A file without a checksum can still show that it is damaged."""
    for path, array in by_path(params).items():
        if not np.isfinite(array).all():
            fault = "is not finite"
        elif path.endswith("norm/scale") and not array.any():
            fault = "is all zeros"
        else:
            continue
        raise UserError(
            f"In {source}, the parameter {path} {fault}: the file is damaged, or its training "
            "diverged. Copy it again, or use an earlier checkpoint."
        )


def _check(
    source: str | Path,
    config: ModelConfig,
    head: Head,
    found: dict[str, np.ndarray],
    unused: list[str],
) -> None:
    if head.tokenizer.vocab_size > config.vocab_size:
        raise UserError(
            f"The tokenizer in {source} has {head.tokenizer.vocab_size:,} pieces, and the model "
            f"only {config.vocab_size:,}. Put the model's own tokenizer files there."
        )
    remedy = "Restore the config that came with these weights."
    names = torch_names(config)
    for path, expected in by_path(head.parameter_shapes(config)).items():
        if path not in found and not path.startswith(head.spare_parts):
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
