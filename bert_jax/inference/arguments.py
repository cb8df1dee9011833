"""The texts that Python callers give, in whatever container, as inputs."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.tasks.common.head import Head

Text = str | tuple[str, str] | Mapping[str, Any] | Input  # a tuple is a pair
Texts = Text | Iterable[Text]  # or a table: a DataFrame, or a dict of columns

_FIRST_OF_PAIR = re.compile(r"query|question|premise|text|.*(1|_a)", re.IGNORECASE)
_ROWS_INSPECTED = 100


class Given(NamedTuple):
    inputs: Iterator[Input]
    is_one: bool = False  # whether the caller expects one result, and not a list

    def shaped(self, results: Any) -> Any:
        return results[0] if self.is_one else results


def to_predict(texts: Texts, head: Head) -> Given:
    """To a head that cannot read a pair, a tuple of two strings is two texts."""
    return _given(texts, head, _is_pair(texts) and head.reads_pairs)


def to_encode(texts: Texts, head: Head) -> Given:
    if _is_pair(texts) and not head.takes_pairs:
        raise UserError(
            "A tuple of two strings could be two texts or one pair. Give [a, b] or [(a, b)]."
        )
    return _given(texts, head, _is_pair(texts))


def _is_pair(texts: Any) -> bool:
    return type(texts) is tuple and len(texts) == 2 and all(isinstance(x, str) for x in texts)


def _given(texts: Any, head: Head, is_pair: bool) -> Given:
    is_row = isinstance(texts, Mapping) and any(isinstance(x, str) for x in texts.values())
    if is_pair or is_row or isinstance(texts, str | Input):
        return Given(_inputs([texts], head), is_one=True)
    if isinstance(texts, Mapping):
        return Given(_inputs(_rows_of_table(texts, list(texts), head), head))
    for attribute in ("column_names", "columns"):  # Arrow and `datasets`; pandas and Polars
        if hasattr(type(texts), attribute):
            return Given(
                _inputs(_rows_of_table(texts, list(getattr(texts, attribute)), head), head)
            )
    return Given(_inputs(_cells(texts), head))


def _cells(column: Any) -> Iterable[Any]:
    if hasattr(column, "to_pylist"):  # Arrow's own scalars are not strings.
        return column.to_pylist()
    if isinstance(column, bytes) or not isinstance(column, Iterable):
        raise UserError(f"{column!r:.60} holds no texts. Give a string, a list or a table.")
    return column


def _rows_of_table(table: Any, names: list[Any], head: Head) -> Iterator[tuple[Any, ...]]:
    def holds_text(name: Any) -> bool:
        return any(isinstance(x, str) for x in _cells(table[name][:_ROWS_INSPECTED]))

    chosen = _text_columns(names, list(filter(holds_text, names)), head)
    if len({len(table[name]) for name in chosen}) > 1:
        raise UserError(f"The columns {chosen[0]} and {chosen[1]} differ in length.")
    return zip(*(_cells(table[name]) for name in chosen), strict=True)


def _inputs(items: Iterable[Any], head: Head) -> Iterator[Input]:
    keys: list[Any] = []
    for number, item in enumerate(items):
        if isinstance(item, str):
            yield Input(item, where=f"text {number}")
        elif isinstance(item, Input):
            yield item
        else:
            parts = item if isinstance(item, tuple | list | np.ndarray) else [item]
            if isinstance(item, Mapping):
                textual = [key for key in item if isinstance(item[key], str)]
                keys = keys or _text_columns(list(item), textual, head)
                parts = [item.get(key) for key in keys]
            if len(parts) not in (1, 2) or not all(isinstance(part, str) for part in parts):
                shown = parts[0] if len(parts) == 1 and not isinstance(item, Mapping) else item
                raise UserError(
                    f"Text {number} is {shown!r:.60}. Give a string, or a pair of them."
                )
            yield Input(parts[0], parts[1] if len(parts) == 2 else None, where=f"text {number}")


def _text_columns(names: list[Any], textual: list[Any], head: Head) -> list[Any]:
    """Those of training; else those with the usual names; else the only ones that hold text."""
    by_name = {str(name).strip().casefold(): name for name in names}
    roles = ("text", "text_pair") if head.takes_pairs else ("text",)
    trained = [head.columns.get(role, "").casefold() for role in roles]
    # The number of a column says nothing about another table.
    candidates = [] if any(name.isdecimal() for name in trained) else [trained]
    if head.form == "question":
        candidates.append(["question", "context"])
    if head.reads_pairs:
        candidates.append(["text", "text_pair"])
    for wanted in (*candidates, roles):
        if all(name and name in by_name for name in wanted):
            return [by_name[name] for name in wanted]
    if len(textual) == len(roles) == 1:
        return textual
    firsts = [name for name in textual if _FIRST_OF_PAIR.fullmatch(str(name))]
    if len(textual) == len(roles) == 2 and len(firsts) == 1:
        return firsts + [name for name in textual if name not in firsts]
    remedy = "zip(table[FIRST], table[SECOND])"
    if not head.takes_pairs:
        remedy = f"table[NAME], or for pairs {remedy}"
    raise UserError(
        f"Cannot tell which of the columns {', '.join(map(str, names))} to read. Give {remedy}."
    )
