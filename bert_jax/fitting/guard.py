"""The checks that keep one run from overwriting another, or resuming as another."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from bert_jax.config import FORMER_DEFAULTS, Settings, flatten
from bert_jax.errors import UserError
from bert_jax.fitting.plan import Plan
from bert_jax.interop.huggingface import checksum
from bert_jax.model.bert import by_path
from bert_jax.rows.hashes import Hashes, changed_since_partial_hashes, input_hashes
from bert_jax.rows.records import is_records
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.loading import load_blueprint
from bert_jax.saved.workdir import FORMAT_VERSION, FREE_KEYS, Workdir, shapes_records
from bert_jax.system.locks import locked
from bert_jax.system.storage import read_json, require_version
from bert_jax.system.writing import write_json
from bert_jax.tasks.idle import idle_keys

# Before format 3, runs guessed these even in close calls. To resume, one may now have to be told.
_ONCE_GUESSED = tuple(
    f"data.{name}"
    for name in (
        *("encoding", "separator", "header", "sheet", "decimal"),
        *("text", "text_pair", "label", "multi_label", "no_label"),
    )
)


def check_settings(folder: Workdir, settings: Settings) -> None:
    """Refuses a folder that holds anything but a run with these settings."""
    if folder.path.is_file():
        raise UserError(f"{folder.path} is a file. Choose a folder as the workdir.")
    if not folder.identity.exists():
        ours = (path for path in vars(folder).values() if path != folder.path)
        if taken := next((path for path in ours if path.exists()), None):
            raise UserError(f"{taken} is not part of a bert-jax run. Choose another workdir.")
        return
    identity = read_json(folder.identity)
    require_version(identity.setdefault("format_version", 0), FORMAT_VERSION, folder.path)
    trained = folder.has_trained
    if not trained and not folder.records.exists():
        return
    # A key that its release did not have yet was at today's default.
    asked, before = settings.flat(), Settings().flat() | identity.get("settings", {})
    resolved = (
        FORMER_DEFAULTS | flatten(read_json(folder.config)) if folder.config.exists() else before
    )
    asked |= {
        key: x for key, x in FORMER_DEFAULTS.items() if asked[key] is None and before[key] == x
    }
    changes = (
        f"{key} (was {resolved.get(key)}, now {asked.get(key)})"
        for key in sorted((asked.keys() | before.keys()) - idle_keys(settings).keys())
        if asked.get(key) not in (before.get(key), resolved.get(key, before.get(key)))
        and (key not in FREE_KEYS if trained else shapes_records(key))
        and not (identity["format_version"] < 3 and key in _ONCE_GUESSED and not before[key])
    )
    _refuse_changes(folder, changes)


def as_first_read(folder: Workdir, settings: Settings) -> Settings:
    """A run of format 2 goes on reading its labels as it did: every cell was one."""
    if not folder.last_step or folder.stored().get("format_version", 0) >= 3:
        return settings
    head = load_blueprint(folder).head
    then = {
        "data.no_label": "none",
        "data.multi_label": head.details.get("multi_label"),
        "data.text_pair": head.columns.get("text_pair") if settings.data.text else None,
    }
    is_read = "data.no_label" not in idle_keys(settings) and not is_records(
        settings.data.train or ""
    )
    return settings.with_defaults(then) if is_read else settings


def checked_inputs(folder: Workdir, settings: Settings, pretrained: Bundle | None) -> Hashes:
    """The hashes of the data and of any pretrained weights, unless they have changed."""
    inputs = input_hashes(settings.data, folder.stored().get("inputs", {}))
    if pretrained:
        key = "init_from" if settings.init_from else "init_vectors"
        inputs[key] = {"content": str(checksum(by_path(pretrained.params)))}
    _check_inputs(folder, settings, inputs)
    return inputs


def _check_inputs(folder: Workdir, settings: Settings, inputs: Hashes) -> None:
    """Refuses files that have changed since work was done with them."""
    if not folder.has_trained:
        if not folder.records.exists():
            return
        inputs = {key: inputs[key] for key in inputs if key.startswith("data.")}
    if earlier := folder.stored().get("inputs"):
        common = [key for key in inputs if key in earlier]
        changed = [key for key in common if inputs[key]["content"] != earlier[key]["content"]]
    else:
        changed = changed_since_partial_hashes(settings.data, folder.stored())
    _refuse_changes(folder, (f"the files of {key}" for key in changed))


@contextmanager
def claimed(folder: Workdir, settings: Settings, inputs: Hashes) -> Iterator[Callable[[], None]]:
    """Holds the workdir, as `locked` does, and records whose it is."""
    with locked(folder.path, folder.path / ".lock") as confirm:
        check_settings(folder, settings)  # again, since another run may have come and gone
        if "inputs" in folder.stored():
            _check_inputs(folder, settings, inputs)
        first = {"format_version": FORMAT_VERSION, "settings": settings.flat()}
        identity = (folder.stored() if folder.has_trained else first) | {"inputs": inputs}
        if identity != folder.stored():
            write_json(folder.identity, identity)
        yield confirm


def check_model(folder: Workdir, plan: Plan) -> None:
    """Keys may name files, such as `tokenizer`, that have changed since."""
    if not (folder.has_trained and folder.blueprint.exists()):
        return
    then, now = load_blueprint(folder), plan.head
    audit = plan.dataset.splits["train"].audit
    earlier = folder.stored().get("data", {"train": audit})["train"]
    same = {
        "number of tokens": earlier["tokens"] == audit["tokens"],
        "architecture": then.config == plan.config,
        "tokenizer": then.head.tokenizer.fingerprint == now.tokenizer.fingerprint,
        "list of labels": then.head.details.get("labels") == now.details.get("labels"),
    }
    if changed := [name for name in same if not same[name]]:
        raise UserError(
            f"{folder.path} began with another {', '.join(changed)} than the config's files "
            "now give. Restore those files, or choose another workdir."
        )


def check_resumable(folder: Workdir, steps: int) -> None:
    if folder.last_step > steps:
        raise UserError(
            f"{folder.path} has already trained for {folder.last_step:,} steps, more than the "
            f"{steps:,} asked for. Ask for more, or choose another workdir."
        )
    if folder.model.exists() and not folder.last_step:
        raise UserError(
            f"{folder.path} has a model but no checkpoint to go on from. "
            f"Choose another workdir, with init_from={folder.model}."
        )


def _refuse_changes(folder: Workdir, changes: Iterable[str]) -> None:
    if listed := ", ".join(changes):
        raise UserError(
            f"{folder.path} holds a different run. It differs in {listed}. "
            "Choose another workdir, or undo that to resume."
        )
