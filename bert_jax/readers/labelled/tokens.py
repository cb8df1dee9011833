"""Sentences whose words or characters carry tags, from tables with lists in their cells."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.conll import WORD_NAMES, are_entity_tags, are_positions, open_conll
from bert_jax.readers.labelled.texts import read_texts
from bert_jax.readers.tables.columns import share
from bert_jax.readers.tables.formats import NONE, PLAIN
from bert_jax.readers.tables.opening import open_table
from bert_jax.readers.tables.reading import Reading, Request, Roles, read_table
from bert_jax.readers.tables.roles import known_roles, prose_columns
from bert_jax.readers.tables.structured import as_list
from bert_jax.readers.tables.table import Table
from bert_jax.readers.unicode import composed
from bert_jax.text.tags import parse_tag

_TAG_NAMES = ["ner(_tags?)?", "tags?|labels?", "upos", ".*(tag|label)s?|pos"]  # the surest first


def open_tokens(path: Path, request: Request) -> Table:
    return open_table(path, request, partial(open_conll, labelled=bool(request.target)))


def read_tokens(table: Table, request: Request) -> Reading:
    lists = _list_columns(table)
    roles = _roles(table, request, lists) if lists else {}
    if not roles or roles["text"][0] not in lists:
        return _read_unsplit(table, request)
    words = roles["text"][0]
    by_character = share(_is_character, lists[words]) >= 0.98

    def as_input(cells: list[str], where: str) -> Input:
        tokens = _items(cells[words], where)
        tags = None
        if request.target:
            tags = [tag.strip() for tag in _items(cells[roles["label"][0]], where)]
        if tags is not None and len(tags) != len(tokens):
            raise UserError(
                f"{where}: {len(tokens)} tokens but {len(tags)} tags. Give each token one tag."
            )
        if not by_character:
            for _ in range(sum(not token.strip() for token in tokens)):
                request.left_out.add("empty words", where.rpartition("/")[2])
        text, units = _joined(tokens, by_character)
        return Input(text, None, None if tags is None else _tags_of_units(tokens, tags), units)

    reading = read_table(table, request, roles, as_input)
    reading.columns["unit"] = "character" if by_character else "word"
    return reading


def _read_unsplit(table: Table, request: Request) -> Reading:
    if request.target:
        raise UserError(
            f"{table.path} holds no tagged tokens. Give a token and its tag on each line, with a "
            "blank line after a sentence, or a table with lists of tokens and of tags."
        )
    reading = read_texts(table, replace(request, data=replace(request.data, text_pair=NONE)))
    reading.columns["unit"] = request.trained.get("unit", "word")
    return reading


def _list_columns(table: Table) -> dict[int, list[str]]:
    """The columns that hold lists, each with all the items of its sample."""
    parsed = {i: [as_list(cell) for cell in table.values(i)] for i in range(len(table.columns))}
    return {
        i: [str(item) for items in lists for item in items or ()]
        for i, lists in parsed.items()
        if table.format.kind != PLAIN and sum(items is not None for items in lists) > len(lists) / 2
    }


def _roles(table: Table, request: Request, lists: dict[int, list[str]]) -> Roles:
    """No roles means that the lists are something other than the text."""
    numbered = [i for i in list(lists)[:1] if are_positions(lists[i]) and len(lists) > 1]
    unnumbered = [i for i in lists if i not in numbered]
    roles = known_roles(table, request, unnumbered[:1])
    roles.pop("text_pair", None)
    if "text" not in roles:
        named = [i for i in table.named(f"{WORD_NAMES}|text|sentence") if i in lists]
        if not named and prose_columns(table) and not request.target and table.has_header:
            return {}
        roles["text"] = (named or unnumbered)[:1]
    if request.target and "label" not in roles:
        free = {i: lists[i] for i in unnumbered if i not in roles["text"]}
        roles["label"] = _tag_columns(table, free, bool(numbered))
    if request.target:
        roles["label"] = [table.only(roles["label"], "tags", "label")]
    return roles


def _tag_columns(table: Table, free: dict[int, list[str]], numbered: bool) -> list[int]:
    for names in _TAG_NAMES:
        if named := [i for i in table.named(names) if i in free]:
            return named
    # Entities follow chunks in CoNLL-2003; files with numbered tokens put nested entities last.
    entities = [i for i in free if are_entity_tags(free[i])]
    return (entities[:1] if numbered else entities[-1:]) or list(free)


def _is_character(token: str) -> bool:
    return len(composed(token)) <= 1


def _items(cell: str, where: str) -> list[str]:
    if (items := as_list(cell or "[]")) is None:
        raise UserError(f'{where}: {cell[:40]!r} is no list. Write it as ["one", "two"].')
    return ["" if item is None else composed(str(item)) for item in items]


def _joined(tokens: list[str], by_character: bool) -> tuple[str, tuple[tuple[int, int], ...]]:
    """The text, and where in it each token lies that is not blank."""
    if by_character:
        pieces, gap = [token or " " for token in tokens], ""
    else:
        pieces, gap = list(filter(None, map(str.strip, tokens))), " "
    units, start = [], 0
    for piece in pieces:
        if piece.strip():
            units.append((start, start + len(piece)))
        start += len(piece) + len(gap)
    return gap.join(pieces), tuple(units)


def _tags_of_units(tokens: list[str], tags: list[str]) -> tuple[str, ...]:
    """A blank token has no unit, so an entity that starts on one starts on the next."""
    kept, opening = [], ""
    for token, tag in zip(tokens, tags, strict=True):
        if token.strip():
            kept.append(opening if opening and _opens(opening, tag) else tag)
            opening = ""
        elif not (opening and _opens(opening, tag)):
            opening = tag
    return tuple(kept)


def _opens(tag: str, following: str) -> bool:
    first = parse_tag(tag)
    return first is not None and first.mark == "B" and parse_tag(following) == ("I", first.type)
