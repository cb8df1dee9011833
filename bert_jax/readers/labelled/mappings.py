"""Texts with the text that each should become, from a table."""

from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.readers.tables.formats import PLAIN
from bert_jax.readers.tables.reading import Reading, Request, read_table
from bert_jax.readers.tables.roles import known_roles, prose_columns
from bert_jax.readers.tables.table import Table

_ROLES = {  # what each holds, and its usual names
    "text": ("sources", "(source|src|input)([_ ]text)?|text|document|article|원문|입력"),
    "label": ("targets", "(target|tgt|output)([_ ]text)?|labels?|summary|translation|요약|출력"),
}


def read_mappings(table: Table, request: Request) -> Reading:
    if request.target and table.format.kind == PLAIN:
        raise UserError(
            f"{table.path} reads as plain text. Give a table with the columns source and target."
        )
    everything = list(range(len(table.columns)))
    texts = everything if len(everything) <= 2 else prose_columns(table)
    roles = known_roles(table, request, texts if table.has_header else [])
    numbers = {role: request.trained.get(role, "") for role in ("text", "text_pair", "label")}
    if not table.has_header and all(n in table.columns for n in numbers.values() if n):
        roles = {role: [int(n)] for role, n in numbers.items() if n.isdecimal()} | roles
    for role, (_, names) in _ROLES.items():
        if role not in roles and (named := table.named(names)):
            roles[role] = named
    for role, (what, _) in _ROLES.items():
        if role == "text" or request.target:
            free = [i for i in texts if [i] not in roles.values()]
            # Of two texts that nothing names, the source comes first.
            guess = free[:1] if len(free) == 2 and not roles else free
            roles[role] = [table.only(roles.get(role, guess), what, role)]
    if "text_pair" in request.trained and "text_pair" not in roles:
        raise UserError(f"{table.path} lacks the source's second text. Name it with --text_pair.")
    if not request.target:
        roles.pop("label", None)

    def as_input(cells: list[str], where: str) -> Input:
        found = {role: cells[column] for role, (column,) in roles.items()}
        label = (found["label"],) if request.target else None
        return Input(found["text"], found.get("text_pair"), label)

    return read_table(table, request, roles, as_input)
