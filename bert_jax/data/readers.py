"""Opens the inputs of fine-tuning and prediction, whatever their format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from bert_jax.config import DataSettings
from bert_jax.data.corpus import FILES_INSPECTED
from bert_jax.data.files import expand
from bert_jax.data.folders import are_documents, read_documents, refuse_mixed_splits
from bert_jax.data.inputs import Input
from bert_jax.data.mappings import read_mappings
from bert_jax.data.questions import read_questions
from bert_jax.data.reading import Reading, Request, Target
from bert_jax.data.texts import open_texts, read_texts
from bert_jax.data.tfds import is_tfds, tfds_table
from bert_jax.data.tokens import open_tokens, read_tokens
from bert_jax.errors import UserError

_FORMS = {  # how a file becomes a table, and how a table becomes inputs
    "text": (open_texts, read_texts),
    "tokens": (open_tokens, read_tokens),
    "question": (open_texts, read_questions),
    "mapping": (open_texts, read_mappings),
}

Part = Callable[[], Reading | None]  # Opens a file anew. None is an empty file.


class Inputs:
    """Streams inputs in file order, as often as it is asked."""

    def __init__(self, name: str, parts: Sequence[Part], request: Request) -> None:
        self._name, self._parts = name, parts
        self.left_out = request.left_out  # by reason, in the latest pass
        heads = [reading for part in parts[:FILES_INSPECTED] if (reading := part())]
        self._forms = dict.fromkeys(map(_in_words, heads))
        self.columns = heads[0].columns if heads else {}
        self.label_names = heads[0].label_names if heads else None
        for reading in heads:
            self._check_alike(reading)
        if request.target and not heads:
            raise UserError(f"There are no examples in {name}. Name files that hold some.")

    def __iter__(self) -> Iterator[Input]:
        self.left_out.clear()
        for part in self._parts:
            if reading := part():
                self._check_alike(reading)
                yield from reading.inputs

    def describe(self) -> str:
        return f"{self._name}, {' and '.join(self._forms) or 'empty'}"

    def _check_alike(self, reading: Reading) -> None:
        shapes = {("text_pair" in c, c.get("unit")) for c in (self.columns, reading.columns)}
        if self.columns and len(shapes) > 1:
            raise UserError(
                f"{self._name} hold different kinds of input: {next(iter(self._forms))} and "
                f"{_in_words(reading)}. Name files of one kind."
            )


def _in_words(reading: Reading) -> str:
    roles = ", ".join(f"{role} '{name}'" for role, name in reading.columns.items())
    return f"{reading.kind} ({roles})"


def open_inputs(
    source: str,
    form: str,
    data: DataSettings,
    *,
    target: Target | None = None,
    trained: Mapping[str, str] | None = None,
    keep: Sequence[str] = (),
) -> Inputs:
    """Finds the files and checks the heads of the first few, so that mistakes show at once.

    `form` is a key of `_FORMS`. Without a `target` no labels are read. `trained` is the `columns`
    of a model's training data, and `keep` names cells to carry along.
    """
    request = Request(data, target, dict(trained or {}), keep)
    open_file, read = _FORMS[form]

    def part(path: Path | None) -> Reading | None:
        table = open_file(path, request) if path else tfds_table(source)
        is_empty = not any(map(any, table.sample)) if target else not table.sample
        return None if is_empty else read(table, request)

    if is_tfds(source):
        return Inputs(source, [partial(part, None)], request)
    refuse_mixed_splits(source)
    files = expand(source)
    name = str(files[0]) if len(files) == 1 else f"the {len(files):,} files of {source}"
    if form == "text" and are_documents(files, request):
        return Inputs(name, [partial(read_documents, files, request)], request)
    return Inputs(name, [partial(part, path) for path in files], request)
