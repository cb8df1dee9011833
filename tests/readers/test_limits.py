"""Past a limit, a refusal that needs little memory and time. Below it, linear work."""

import gzip
import io
import json
import subprocess
import sys
import zipfile
from collections import Counter

import openpyxl
import pytest

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.tasks.common.labelled import Legend
from bert_jax.tasks.labels.classes import Classes

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1024 << 20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from bert_jax.config import DataSettings
from bert_jax.readers.corpus import open_corpus
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.rows.sentences import split_sentences
from bert_jax.errors import UserError

def read(source, form="text", target="class"):
    return list(open_inputs(source, form, DataSettings(), target=target))

try:
    CODE
except UserError as error:
    print(error)
"""

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")


def capped(source, code="read(sys.argv[1])"):
    """What a process prints that runs this code on `source`: nothing, or the refusal."""
    script = CAPPED.replace("CODE", code)
    # Libraries reserve address space for each core.
    threads = {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "1", "JAX_PLATFORMS": "cpu"}
    return subprocess.check_output([sys.executable, "-c", script, source], env=threads, text=True)


def workbook(change):
    """With the XML of its sheet changed."""
    book = openpyxl.Workbook()
    book.active.append(["text", "label"])
    book.active.append(["so good", 1])
    book.save(whole := io.BytesIO())
    with zipfile.ZipFile(changed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in (parts := zipfile.ZipFile(whole)).namelist():
            archive.writestr(name, (change if "sheet1" in name else bytes)(parts.read(name)))
    return changed.getvalue()


def nested(depth, opening="[", closing="]"):
    """An object whose deepest value lies within `depth` brackets."""
    inner = opening * (depth - 1) + "1" + closing * (depth - 1)
    return f'{{"text": "so good", "label": 1, "more": {inner}}}'.encode()


PAST = {
    "line": (lambda: b"text,label\n" + b"a" * 100_000_001, "line 2: longer than 100,000,000"),
    "object": (
        lambda: b'{"text": "' + (b"a" * 999 + b"\n") * 101_000,
        "not end within 100,000,000",
    ),
    "lists": (lambda: nested(101), "line 1: JSON nested more than 100"),
    "objects": (lambda: nested(101, '{"a":', "}"), "line 1: JSON nested more than 100"),
    "the parser's depth": (lambda: nested(1_000_000), "line 1: JSON nested more than 100"),
    "arrays of rows": (lambda: nested(2) + b"[" * 101, "line 1: JSON nested more than 100"),
    "columns": (lambda: b"text,label" + b",a" * 5_000_000, "line 1: more than 20,000 columns"),
    "keys": (lambda: json.dumps(dict.fromkeys(range(20_001))).encode(), "than 20,000 columns"),
    "gzip": (
        lambda: (
            gzip.compress(b"text,label\n")
            + gzip.compress((b"so good " * 20 + b",1\n") * 60_000) * 1000
        ),
        "unpacks to more than 200 times",
    ),
    "xlsx": (
        lambda: workbook(lambda xml: xml.replace(b"<sheetData>", b"<sheetData>" + b" " * 2**25)),
        "unpacks to more than 200 times",
    ),
    "xlsx rows": (
        lambda: workbook(lambda xml: xml.replace(b'<row r="2"', b'<row r="2000000000"')),
        "more than 1,048,576 rows",
    ),
}


@pytest.mark.parametrize(("content", "message"), PAST.values(), ids=PAST)
def test_a_file_past_a_limit_is_refused(tmp_path, content, message):
    (path := tmp_path / "data").write_bytes(content())
    refusal = capped(path)
    path.unlink()
    assert refusal.startswith(str(path)) and message in refusal


@pytest.mark.parametrize("content", [nested(100), nested(100, '{"a":', "}")], ids=["[", "{"])
def test_json_at_the_limit_is_read(tmp_path, content):
    (tmp_path / "data").write_bytes(content)
    inputs = open_inputs(str(tmp_path / "data"), "text", DataSettings(), target="class")
    assert [(item.text, item.label) for item in inputs] == [("so good", ("1",))]


@pytest.mark.parametrize(
    "cell",
    ["[" * 101 + "]" * 101, "[" * 100_000, "['a'" + "+1" * 100_000 + "]"],
    ids=["deep", "open", "sum"],
)
def test_a_cell_nested_too_deeply_is_no_list(tmp_path, cell):
    (tmp_path / "data").write_text("tokens\ttags\n" + '["so"]\t["O"]\n' * 3 + f'{cell}\t["O"]\n')
    assert "line 5: " in (refusal := capped(tmp_path / "data", "read(sys.argv[1], 'tokens')"))
    assert "is no list" in refusal


def test_folders_may_be_100_deep(tmp_path):
    (folder := tmp_path.joinpath(*"a" * 100)).mkdir(parents=True)
    (folder / "data").write_text("text,label\nso good,1\n")
    assert capped(tmp_path, "print(len(read(sys.argv[1])))") == "1\n"
    (folder / "a").mkdir()
    assert "more than 100 deep" in capped(tmp_path)


@pytest.mark.parametrize("pattern", ["", "**/*.csv"])
def test_a_loop_of_links_is_refused(tmp_path, pattern):
    (tmp_path / "data.csv").write_text("text,label\nso good,1\n")
    for name in ("one", "two"):
        (tmp_path / name).symlink_to(tmp_path)
    assert "one links to a folder that holds it" in capped(tmp_path / pattern)


def test_more_than_10_000_labels_are_refused():
    counts = Counter(f"c{number}" for number in range(10_001))
    with pytest.raises(UserError, match="has 10,001 distinct labels"):
        Classes.counted(counts, dict.fromkeys(counts, "line 2"), Legend("data"))


@pytest.mark.slow
def test_one_long_line_takes_no_quadratic_time(tmp_path):
    """A single quadratic step on 300,000 characters would pass the cap on time."""
    for number, unit in enumerate(["a", '"', "1", "=", "[", ". ", "\u0301\u0316", "a."]):
        run = unit * (300_000 // len(unit)) + "x"
        (tmp_path / f"{number}.txt").write_text(run, encoding="utf-8")
        table = f"text\tlabel\t{run.replace(' ', '')}\nso good\t{run}\t1\n{run}\t0.{run}\t0\n"
        (tmp_path / f"{number}.tsv").write_text(table, encoding="utf-8")
    code = (
        "print([len(read(sys.argv[1] + '/*.tsv', target=t)) for t in ('class', 'number')], "
        "sum(bool(split_sentences(d)) for d in open_corpus(sys.argv[1] + '/*.txt').documents()))"
    )
    assert capped(tmp_path, code) == "[16, 16] 8\n"
