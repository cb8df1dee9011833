"""Filling the template, and writing the page."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import jinja2

from bert_jax.errors import UserError
from bert_jax.reporting import charts, tables
from bert_jax.reporting.curves import curves_by_name
from bert_jax.reporting.runs import Run
from bert_jax.system.writing import whole_file
from bert_jax.training.writers import describe_result, metric_title

# How each of our pages begins. A later release must still know it, to replace an earlier page.
_MARKER = "<!doctype html><!-- bert-jax report -->"


def write_page(runs: Sequence[Run], path: Path) -> None:
    if path.exists() and not _is_report(path):
        raise UserError(f"{path} exists and is not a bert-jax report. Choose another --output.")
    with whole_file(path) as draft:
        # A file's name need not be valid Unicode.
        draft.write_text(f"{_MARKER}\n{_render(runs)}", encoding="utf-8", errors="replace")


def _is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MARKER)) == _MARKER.encode()


def _render(runs: Sequence[Run]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("bert_jax.reporting"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {"runs": runs, "charts": charts, "tables": tables}
    templates.globals |= {"metric_title": metric_title, "describe_result": describe_result}
    templates.filters |= {"figure": _figure, "duration": _duration, "against": _against}
    return templates.get_template("page.html").render(
        curves=curves_by_name(runs), now=datetime.now().astimezone()
    )


def _figure(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:.1e}" if 0 < abs(value) < 1e-4 else f"{value:,.4f}"
    return "–" if value is None else str(value)


def _duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _against(text: str, other: str) -> list[tuple[str, bool]]:
    """The pieces of `text`, and whether each differs from `other`, word by word."""
    words, others = (re.findall(r"\S+\s*|\s+", x) for x in (text, other))
    edits = SequenceMatcher(None, [*map(str.strip, words)], [*map(str.strip, others)]).get_opcodes()
    # With nothing in common, as between two labels, marks would point at nothing.
    alike = any(kind == "equal" for kind, *_ in edits)
    return [("".join(words[a:b]), alike and kind != "equal") for kind, a, b, *_ in edits if a < b]
