"""Questions with their contexts and answers, from SQuAD's JSON and from tables."""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, repeat
from typing import Any

from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.readers.tables.formats import PLAIN
from bert_jax.readers.tables.numbers import readings
from bert_jax.readers.tables.reading import Reading, Request, read_table
from bert_jax.readers.tables.roles import known_roles, prose_columns
from bert_jax.readers.tables.structured import as_list, as_text, flatten
from bert_jax.readers.tables.table import Table, from_records

_ROLES = {  # what each holds, and its usual names
    "text": ("questions", "question|query|질문"),
    "text_pair": ("contexts", "context|passage|paragraph|지문"),
    "label": ("answers", r"answers?([._ ]text)?|정답"),
}
_START_NAMES = r"(answers?\.)?answer[_ ]starts?|answers?\.start"


def read_questions(table: Table, request: Request) -> Reading:
    if table.format.kind == PLAIN:
        raise UserError(
            f"{table.path} reads as plain text. Give SQuAD JSON, or a table with the columns "
            "question and context."
        )
    table = _squad_table(table) or table
    roles = known_roles(table, request, prose_columns(table))
    if not table.has_header and len(table.columns) == 2:
        roles = {"text": [0], "text_pair": [1]} | roles
    for role, (what, names) in _ROLES.items():
        if role != "label" or request.target:
            found = roles.get(role) or table.named(names)
            roles[role] = [table.only([i for i in found if table.values(i)] or found, what, role)]
    starts = table.named(_START_NAMES)

    def as_input(cells: list[str], where: str) -> Input:
        question, context = cells[roles["text"][0]], cells[roles["text_pair"][0]]
        if not request.target:
            return Input(question, context)
        answers = _answers(cells[roles["label"][0]], cells[starts[0]] if starts else "", context)
        located = (_located(text, start, context, where) for text, start in answers if text)
        return Input(question, context, tuple(located))

    return read_table(table, request, roles, as_input)


@dataclass(frozen=True)
class _Squad(Table):
    ids: list[str] = field(default_factory=list)

    def where(self, number: int) -> str:
        return f"{self.path}, question {self.ids[number - 1] or number}"


def _squad_table(table: Table) -> Table | None:
    """A row for each question of a table of articles."""
    if "paragraphs" not in table.columns or "question" in table.columns:
        return None
    articles = (dict(zip(table.columns, cells, strict=True)) for _, cells in table.rows())
    try:
        rows = [flatten(row) for article in articles for row in _squad_rows(article)]
    except (AttributeError, KeyError, TypeError):
        raise UserError(
            f"{table.path} is not laid out as SQuAD is. Give `data` a list of articles with "
            "`paragraphs`, and each paragraph a `context` and `qas`."
        ) from None
    format = replace(table.format, kind="SQuAD", part="")
    questions = from_records(table.path, format, lambda: enumerate(rows, 1))
    return _Squad(**vars(questions), ids=[row.get("id") or row.get("guid", "") for row in rows])


def _squad_rows(article: dict[str, str]) -> Iterator[dict[str, Any]]:
    paragraphs: Any = as_list(article["paragraphs"])
    for paragraph in paragraphs:
        for question in paragraph["qas"]:
            shared = {"title": article.get("title"), "context": paragraph["context"]}
            yield shared | question


def _answers(cell: str, start_cell: str, context: str) -> Iterator[tuple[str, object]]:
    """Each answer and its stated start, from one text, a list of texts or a list of objects."""
    items = as_list(cell)
    if items is None or (items and cell in context):  # "[1]" can be an answer.
        items = [cell]
    starts = chain(as_list(start_cell) or [start_cell], repeat(""))
    for item, start in zip(items, starts, strict=False):
        if isinstance(item, dict):
            item, start = item.get("text", item), item.get("answer_start")
        yield as_text(item), start


def _composed_offset(stated: int, text: str, context: str) -> int:
    """A file with its syllables in parts may count each part."""
    sizes = (len(unicodedata.normalize("NFD", character)) for character in context)
    places = list(accumulate(sizes, initial=0))
    start = bisect_left(places, stated)
    return start if context.startswith(text, start) and places[start] == stated else stated


def _located(text: str, stated: object, context: str, where: str) -> tuple[str, int]:
    """Stated offsets are often a little off, so the nearest occurrence counts."""
    # An offset is whole, so a mark before three digits is one of thousands.
    number = max(map(float, readings(str(stated)).values()), default=0)
    near = int(number) if 0 < number < 1e12 else 0
    if near and not context.startswith(text, near):
        near = _composed_offset(near, text, context)
    around = context.rfind(text, 0, near + len(text)), context.find(text, near)
    if max(around) < 0:
        raise UserError(
            f"{where}: the answer {text[:80]!r} is not in its context. Copy it from there exactly, "
            "or leave it empty if the question has no answer."
        )
    return text, min((start for start in around if start >= 0), key=lambda start: abs(start - near))
