"""Opens the inputs of fine-tuning and prediction, whatever their format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.corpus import FILES_INSPECTED
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.folders import are_documents, read_documents
from bert_jax.readers.labelled.mappings import read_mappings
from bert_jax.readers.labelled.questions import read_questions
from bert_jax.readers.labelled.texts import read_texts
from bert_jax.readers.labelled.tokens import open_tokens, read_tokens
from bert_jax.readers.left_out import LeftOut
from bert_jax.readers.splits import data_files
from bert_jax.readers.tables.columns import fold
from bert_jax.readers.tables.formats import NONE
from bert_jax.readers.tables.opening import open_table
from bert_jax.readers.tables.reading import Reading, Request
from bert_jax.readers.tables.table import Table
from bert_jax.readers.tables.tfds import tfds_table

# How a file becomes a table, and how a table becomes inputs.
_FORMS: dict[str, tuple[Callable[[Path, Request], Table], Callable[[Table, Request], Reading]]] = {
    "text": (open_table, read_texts),
    "tokens": (open_tokens, read_tokens),
    "question": (open_table, read_questions),
    "mapping": (open_table, read_mappings),
}

Part = Callable[[], Reading | None]  # Decides how a file is read. None is an empty file.


class Inputs:
    """Streams inputs in file order, as often as it is asked."""

    def __init__(self, name: str, parts: Sequence[Part], request: Request) -> None:
        self._name, self._left_out, self.empty = name, request.left_out, request.empty
        # Labelled files are held in memory anyway. Others are read once, and may be many.
        held = len(parts) if request.target else FILES_INSPECTED
        self._parts: list[Part] = [*(cache(part) for part in parts[:held]), *parts[held:]]
        self._heads = [reading for part in self._parts[:held] if (reading := part())]
        first = self._heads[:1]
        # For a model to remember: the columns by role, and the format.
        self.columns = first[0].columns | first[0].format.saved() if first else {}
        for reading in self._heads:
            self._check_alike(reading)
        names = (name for reading in self._heads for name in reading.label_names or ())
        self.label_names = list(dict.fromkeys(names)) or None
        if request.target and not first:
            raise UserError(f"There are no examples in {name}. Name files that hold some.")

    def __iter__(self) -> Iterator[Input]:
        self._left_out.clear()
        self.empty.clear()
        for part in self._parts:
            if reading := part():
                self._check_alike(reading)
                yield from reading.inputs()

    @property
    def left_out(self) -> dict[str, int]:
        """In the latest pass, by reason and place."""
        return self._left_out.named()

    def describe(self) -> str:
        forms = dict.fromkeys(map(str, self._heads[:FILES_INSPECTED]))
        return f"{self._name}, {' and '.join(forms) or 'empty'}"

    def _check_alike(self, reading: Reading) -> None:
        if self._heads and _shape(reading) != _shape(self._heads[0]):
            raise UserError(
                f"{self._name} hold different kinds of input: {self._heads[0]} and {reading}. "
                "Name files of one kind."
            )


def _shape(reading: Reading) -> object:
    """What files must share. Several label columns must have the same names, in one order."""
    label = fold(reading.columns.get("label", ""))
    return "text_pair" in reading.columns, reading.columns.get("unit"), "," in label and label


def open_inputs(
    source: str,
    form: str,
    data: DataSettings,
    *,
    target: str | None = None,
    trained: Mapping[str, str] | None = None,
    keep: Sequence[str] = (),
    finds_pairs: bool = True,
) -> Inputs:
    """Finds the files and decides how they are read, so that mistakes show at once.

    `form` is a key of `_FORMS`. `target` is "class" or "number"; without one no labels are read.
    `trained` is the `columns` of a model's training data, and `keep` names cells to carry along.
    Unless it `finds_pairs`, two texts are a pair only by a flag or by the model's memory.
    """
    files = data_files(source, data, is_one_split=bool(target))
    trained = dict(trained or {})
    is_pair = data.text_pair not in (None, NONE) or (finds_pairs and "text_pair" in trained)
    request = Request(
        data,
        trained,
        target,
        needs_columns=bool(target) or is_pair or form == "question",
        keep=keep,
        finds_pairs=finds_pairs,
        left_out=LeftOut(names_files=len(files) > 1),
        empty=LeftOut(names_files=len(files) > 1),
    )
    open_file, read = _FORMS[form]

    def part(path: Path | None) -> Reading | None:
        table = open_file(path, request) if path else tfds_table(source)
        is_empty = not any(map(any, table.sample)) if target else not table.sample
        return None if is_empty else read(table, request)

    if not files:
        return Inputs(source, [partial(part, None)], request)
    name = str(files[0]) if len(files) == 1 else f"the {len(files):,} files of {source}"
    if form == "text" and are_documents(files, request):
        return Inputs(name, [partial(read_documents, files, request)], request)
    return Inputs(name, [partial(part, path) for path in files], request)
