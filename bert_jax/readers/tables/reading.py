"""What is asked of a reader of inputs, and what it answers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.readers.left_out import LeftOut
from bert_jax.readers.tables.columns import Cells, fold
from bert_jax.readers.tables.formats import PLAIN, Format, Hints
from bert_jax.readers.tables.table import Table

Roles = dict[str, list[int]]  # the columns of `text`, `text_pair` and `label`
_UNACCEPTED = {"reject": "rejected annotations", "ignore": "ignored annotations"}


@dataclass(frozen=True)
class Request(Hints):
    keep: Sequence[str] = ()
    finds_pairs: bool = True
    left_out: LeftOut = field(default_factory=LeftOut)
    empty: LeftOut = field(default_factory=LeftOut)  # rows that are kept, though they have no text


class Reading(NamedTuple):
    format: Format
    columns: dict[str, str]  # by role
    inputs: Callable[[], Iterator[Input]]
    label_names: list[str] | None = None
    unread: tuple[str, ...] = ()  # further columns of text

    def __str__(self) -> str:
        roles = ", ".join(f"{role} '{name}'" for role, name in self.columns.items())
        unread = ", ".join(f"'{name}'" for name in self.unread)
        return f"{self.format} ({roles}{f'; not read: {unread:.200}' if unread else ''})"


def verdict_column(table: Table) -> int | None:
    """Where Prodigy says whether an annotation was accepted."""
    for column in table.named("answer"):
        if (found := set(map(fold, table.values(column)))) and found <= {"accept", *_UNACCEPTED}:
            return column
    return None


def read_table(
    table: Table, request: Request, roles: Roles, as_input: Callable[[Cells, str], Input]
) -> Reading:
    """One input a row. `as_input` is given the row's cells and where it stands."""
    kept = [table.column(name) for name in request.keep]
    order = [role for role in ("text", "text_pair", "label") if role in roles]
    names: dict[str, str] = {
        role: ",".join(table.columns[i] for i in roles[role]) for role in order
    }
    used = [i for found in roles.values() for i in found]
    text, is_table = roles["text"][0], table.format.kind != PLAIN
    if is_table and not table.values(text):
        raise UserError(
            f"{table.path}: the column '{names['text']}' is empty in the first rows. Name the "
            "column of texts with data.text or --text."
        )
    verdict = verdict_column(table) if request.target else None
    # Where the verdict itself is the label, a rejection is a class.
    unaccepted = {"ignore": _UNACCEPTED["ignore"]} if verdict in used else _UNACCEPTED

    def inputs() -> Iterator[Input]:
        for number, cells in table.rows(request.left_out, used):
            if verdict is not None and (reason := unaccepted.get(cells[verdict].lower())):
                request.left_out.add(reason, table.path, number)
                continue
            if is_table and not cells[text]:
                request.empty.add("rows without text", table.path, number)
            where = table.where(number)
            yield Input(*as_input(cells, where)[:4], where, tuple([cells[i] for i in kept]))

    return Reading(table.format, names, inputs, table.class_names.get(names.get("label", "")))
