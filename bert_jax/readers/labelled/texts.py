"""Texts and pairs of texts, with their labels, from a table or from the lines of a file."""

from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled import targets
from bert_jax.readers.tables.formats import PLAIN
from bert_jax.readers.tables.reading import Reading, Request, read_table
from bert_jax.readers.tables.roles import prose_columns, text_roles
from bert_jax.readers.tables.table import Table


def read_texts(table: Table, request: Request) -> Reading:
    if request.target and table.format.kind == PLAIN:
        raise UserError(
            f"{table.path} reads as plain text, which has no labels. Give a table or a folder per "
            "class. If this is a table, set data.separator or --separator."
        )
    roles, as_number = text_roles(table, request), None
    if request.target:
        roles["label"] = targets.in_trained_order(table, roles["label"], request)
    (text,), pair, labels = roles["text"], roles.get("text_pair", []), roles.get("label", [])
    if table.format.header == 0 and table.values(text).holds_lists and not request.data.text:
        raise UserError(
            f"{table.path}: '{table.columns[text]}' holds lists, not texts. Write a row for each "
            "text, or name another column with data.text or --text."
        )
    if request.target == "number":
        table, as_number = targets.with_numbers(table, labels, request)

    def as_input(cells: list[str], where: str) -> Input:
        label = tuple(as_number(cells[i], where) if as_number else cells[i] for i in labels)
        return Input(cells[text], cells[pair[0]] if pair else None, label or None)

    used = {text, *pair, *labels, *map(table.column, request.keep)}
    unread = tuple(table.columns[i] for i in prose_columns(table) if i not in used)
    return read_table(table, request, roles, as_input)._replace(unread=unread)
