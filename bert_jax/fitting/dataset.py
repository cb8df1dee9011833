"""From a config's files to a dataset: the vocabulary, then the rows."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from bert_jax.config import Settings
from bert_jax.errors import UserError
from bert_jax.fitting.architecture import Architecture
from bert_jax.fitting.key_checks import refuse_idle
from bert_jax.rows.hashes import Hashes
from bert_jax.rows.records import is_records, open_records, recorded_keys, write_records
from bert_jax.rows.sampling import lines_of
from bert_jax.rows.shards import Dataset, Shards
from bert_jax.saved.bundle import Bundle
from bert_jax.system.console import say
from bert_jax.system.storage import as_path
from bert_jax.tasks import saved_head, task_named
from bert_jax.tasks.common.head import Head
from bert_jax.tasks.common.reader import Source
from bert_jax.text.fit import Fit
from bert_jax.text.importers import load_tokenizer
from bert_jax.text.learn import learn_tokenizer, learn_words
from bert_jax.text.tokenizer import Tokenizer
from bert_jax.training.splits import require_match

_READING = tuple(
    f"data.{name}"
    for name in (
        *("text", "text_pair", "label", "no_label", "label_names", "layout"),
        *("encoding", "separator", "header", "sheet", "decimal"),
    )
)


class Prepared(NamedTuple):
    """A run's rows, and the head that they were made for."""

    head: Head
    dataset: Dataset

    @classmethod
    def stored(cls, dataset: Dataset) -> "Prepared":
        """Of rows that another run or host made."""
        return cls(saved_head(dataset.tokenizer, dataset.details), dataset)


class Preparation:
    """Creating one does every check that needs the data, and writes nothing."""

    def __init__(
        self, settings: Settings, architecture: Architecture, pretrained: Bundle | None
    ) -> None:
        data = settings.data
        if not data.train:
            raise UserError("There is no training data. Add --config.data.train=FILE.")
        self._settings = settings
        given, reader = given_tokenizer(settings, pretrained), task_named(settings.task).reader
        source = reader.open(settings, architecture.draft)
        if not given and (own := source.own_tokenizer()):
            given = load_tokenizer(own, data.lowercase)
        self.tokenizer = given or _learned(source, settings)
        if given and given.is_subword:
            remedy = "Use one made for this language, or give none to learn one."
            Fit.of(given, source.sample()).require(given, "data.train", remedy)
        self.head, self.splits = source.featurize(self.tokenizer)
        config = architecture.config(self.tokenizer, self.head.max_length)
        for name, files in (("eval", data.eval), ("test", data.test)):
            if files and not is_records(files):
                chunks = reader(self.head).read(files, data, config)
                self.splits[name] = source.count_shared(name, chunks)

    def write(self, folder: Path, inputs: Hashes) -> Prepared:
        say(f"Writing records to {folder}")
        keys = {key: value for key, value in self._settings.flat().items() if _makes_rows(key)}
        contents = {key: hashes["content"] for key, hashes in inputs.items()}
        write_records(folder, self.splits, self.tokenizer, self.head.details, keys, contents)
        return Prepared(self.head, open_records(folder))

    def in_memory(self, keep: bool = True) -> Prepared:
        """Without `keep` the rows are only audited."""
        splits = {
            name: Shards.in_memory(chunks, self.tokenizer, keep)
            for name, chunks in self.splits.items()
        }
        return Prepared(self.head, Dataset(self.tokenizer, self.head.details, splits))


Prepare = Callable[[Settings, Architecture, Bundle | None], Preparation]


class LatestPreparation:
    """A `Prepare` for runs that differ only in their rate or seed, and so can share their rows."""

    def __init__(self) -> None:
        self._latest: tuple[Settings, Preparation] | None = None

    def __call__(
        self, settings: Settings, architecture: Architecture, pretrained: Bundle | None
    ) -> Preparation:
        if task_named(settings.task).reader.streams:  # Its rows can be made only once.
            return Preparation(settings, architecture, pretrained)
        deciding = settings.updated({"train.learning_rate": None})
        if pretrained and not settings.data.limit:  # No sample is drawn.
            deciding = deciding.updated({"train.seed": 0})
        if not self._latest or self._latest[0] != deciding:
            self._latest = deciding, Preparation(settings, architecture, pretrained)
        return self._latest[1]


def given_tokenizer(settings: Settings, pretrained: Bundle | None) -> Tokenizer | None:
    named = settings.tokenizer and load_tokenizer(settings.tokenizer, settings.data.lowercase)
    if not pretrained:
        return named or None
    own, key = pretrained.head.tokenizer, "init_from" if settings.init_from else "init_vectors"
    if named and named.fingerprint != own.fingerprint:
        raise UserError(f"tokenizer differs from that of {key}, which brings its own. Unset it.")
    if settings.data.lowercase not in (None, own.lowercase):
        raise UserError(f"data.lowercase conflicts with {key} ({own.describe()}). Unset it.")
    return own


def open_prepared(
    folder: str, settings: Settings, tokenizer: Tokenizer | None, begun_with: Mapping[str, Any]
) -> Dataset:
    """Records from `prepare`, provided that they are what the settings ask for."""
    dataset = open_records(as_path(folder))
    require_match(folder, dataset, settings.task, tokenizer)
    data, flat = settings.data, settings.flat()
    # Records that do not list their keys must be trusted, except where that would hide a fault.
    made = recorded_keys(as_path(folder)) or flat | {"data.fold": None, "data.limit": None}
    made |= {"data.lowercase": dataset.tokenizer.lowercase}
    for name in ("max_length", "sentence_task", "multi_label"):
        made[f"data.{name}"] = dataset.details.get(name)
    still_used = _READING if data.eval or data.test else ()
    settled = [key for key in flat if _makes_rows(key) and key not in ("train.seed", *still_used)]
    if task_named(settings.task).counts_words:
        settled.remove("vocab.min_count")
    reason = f"the records in {folder} are already made, so only `prepare` can use it"
    idle = dict.fromkeys(settled, reason)
    refuse_idle(
        settings, idle, made | {key: begun_with[key] for key in idle if begun_with.get(key)}
    )
    return dataset


def _makes_rows(key: str) -> bool:
    """Whether its value decides the rows. Files decide them by their content."""
    files = ("data.train", "data.eval", "data.test")
    in_training = ("data.mask_rate", "data.whole_word")
    is_data = key.startswith(("data.", "vocab.")) and key not in (*files, *in_training)
    return is_data or key == "train.seed"


def _learned(source: Source, settings: Settings) -> Tokenizer:
    vocab, lowercase = settings.vocab, bool(settings.data.lowercase)
    if vocab.kind == "word":
        return learn_words(source.all_text(), vocab.size, vocab.min_count, lowercase)
    return learn_tokenizer(lines_of(source.sample()), vocab.size, vocab.kind, lowercase)
