"""What is asked of a reader of inputs, and what it answers."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from bert_jax.config import DataSettings
from bert_jax.data.inputs import Input
from bert_jax.data.tables import Table

Target = Literal["class", "number"]
Roles = dict[str, list[int]]  # the columns of `text`, `text_pair` and `label`


@dataclass(frozen=True)
class Request:
    data: DataSettings
    target: Target | None  # None reads no labels.
    trained: Mapping[str, str]
    keep: Sequence[str]
    left_out: Counter[str] = field(default_factory=Counter)


class Reading(NamedTuple):
    kind: str
    columns: dict[str, str]
    inputs: Iterator[Input]  # not read yet
    label_names: list[str] | None = None


def read_table(
    table: Table, request: Request, roles: Roles, as_input: Callable[[list[str], str], Input]
) -> Reading:
    """One input a row. `as_input` is given the row's cells and where it stands."""
    kept = [table.column(name) for name in request.keep]
    names = {role: ",".join(table.columns[i] for i in found) for role, found in roles.items()}
    used = [i for found in roles.values() for i in found]

    def inputs() -> Iterator[Input]:
        for number, cells in table.rows(request.left_out, used):
            where = table.where(number)
            yield as_input(cells, where)._replace(where=where, kept=tuple(cells[i] for i in kept))

    return Reading(table.kind, names, inputs(), table.class_names.get(names.get("label", "")))
