import csv
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.tables import opening
from bert_jax.readers.tables.formats import PLAIN, Hints

NAMES = ["id", "text", "label"]
ROWS = [["01", "A fine film", "NA"], ["02", "Far too long", "1.0"]]


def open_table(path, separator=None):
    """None for plain text."""
    table = opening.open_table(path, Hints(DataSettings(separator=separator), {}, is_corpus=True))
    return None if table.format.kind == PLAIN else table


@pytest.fixture
def table_of(tmp_path):
    def write_and_open(text, separator=None):
        (tmp_path / "data").write_text(text, encoding="utf-8")
        return open_table(tmp_path / "data", separator)

    return write_and_open


def cells(table):
    return [row for _, row in table.rows()]


@pytest.mark.parametrize(
    ("name", "count", "width", "has_header"),
    [
        ("nsmc/ratings_test.txt", 50_000, 3, True),
        ("nsmc/train_from_raw.txt.gz", 150_000, 3, True),
        ("kornlu/sts-train.tsv", 5749, 7, True),
        ("kornlu/sts-dev.tsv", 1500, 7, True),
        ("kornlu/sts-test.tsv", 1379, 7, True),
        ("goemotions/train.tsv", 43_410, 3, False),
        ("goemotions/dev.tsv", 5426, 3, False),
        ("goemotions/test.tsv", 5427, 3, False),
        ("klue/klue-sts-v1.1_dev.json", 519, 10, True),
    ],
)
def test_public_tables_give_their_published_rows(shared_data, name, count, width, has_header):
    table = open_table(shared_data / name)
    assert (len(cells(table)), len(table.columns), table.has_header) == (count, width, has_header)


@pytest.mark.parametrize("separator", "\t,;|␞")
@pytest.mark.parametrize("has_header", [True, False])
def test_separator_and_header_are_found_and_cells_stay_text(table_of, separator, has_header):
    table = table_of("\n".join(separator.join(row) for row in [NAMES] * has_header + ROWS))
    assert list(table.columns) == (NAMES if has_header else ["0", "1", "2"])
    assert cells(table) == table.sample == ROWS


def test_titles_empty_rows_and_stray_spaces_are_tolerated(table_of):
    table = table_of('Survey of May;;\n\n Remark ;Rating;\n;;\n "Good; very" ;4,5;\nNot bad; 3;\n')
    assert list(table.rows()) == [(5, ["Good; very", "4,5"]), (6, ["Not bad", "3"])]
    assert (table.column("remark"), table.column("1")) == (0, 1)
    with pytest.raises(UserError, match=r"no columns named 'label'.*Remark, Rating"):
        table.column("label")


def test_stray_quotes_do_not_join_rows_or_cells(table_of):
    rows = [['"open', "a"], ['close"', "b"], ['"left', 'right"'], ['"Half" quoted', "c"]]
    assert cells(table_of("\n".join(map("\t".join, [["text", "label"], *rows])))) == rows


@given(
    st.sampled_from(",;|\t"),
    st.lists(st.text('ab ,;|"\n').map(str.strip), min_size=1),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_comes_back(tmp_path_factory, separator, texts, quoting):
    path = tmp_path_factory.mktemp("table") / "data"
    rows = [[str(number), text, "x"] for number, text in enumerate(texts)]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([NAMES, *rows])
    assert cells(open_table(path)) == rows


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('text,label\n"two\nlines",1\nfine,0\nslow, dull,0\n', 5),
        ("text\tlabel\nfine\t1\nno label\n", 3),
        ("good fun,1\nbad acting,0\nslow, dull,0\n", 3),
    ],
)
def test_a_ragged_row_is_located(table_of, text, line):
    with pytest.raises(UserError, match=rf"data, line {line}: \d cells in a table of 2"):
        cells(table_of(text))


@pytest.mark.parametrize(
    "text",
    [
        "Yes, I came.\nNo, I left.\n" * 20,
        "It cost 1,200 won that day.\nThey sold 3,400 of them.\n" * 20,
        "She was born on May 5, 1990.\nHe left on June 2, 2001.\n" * 20,
        "\tAn indented paragraph.\n\tAnd one more.\n",
        "Review\nThe film is long; it drags.\nStill, we stayed.\n",
        "[1] A footnote.\n[2] Another.\n",
    ],
    ids=["commas", "thousands", "dates", "indents", "title", "brackets"],
)
def test_prose_is_not_a_table(table_of, text):
    assert table_of(text) is None


def test_the_separator_can_be_given_or_ruled_out(table_of):
    assert cells(table_of("a b^c d\ne f^g h", "^")) == [["a b", "c d"], ["e f", "g h"]]
    assert table_of("a\tb\nc\td", "none") is None


@pytest.mark.parametrize("template", ["{}\n\n{}\n", "[{},\n\n{}]"])
def test_json_is_flattened_and_its_numbers_keep_their_spelling(table_of, template):
    table = table_of(template.format('{"t": "a", "m": {"x": 1.50}}', '{"t": null, "l": [1, 2]}'))
    assert table.columns == ("t", "m.x", "l")
    assert list(table.rows()) == [(1, ["a", "1.50", ""]), (3, ["", "", '["1", "2"]'])]


def test_a_json_object_may_span_many_blocks(table_of):
    texts = ["word " * 200_000 + "end", "short"]
    assert cells(table_of(json.dumps([{"text": t} for t in texts]))) == [[t] for t in texts]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('{"a": 1}\n{"a": }\n{"a": 3}', 2),
        ('[{"a": 1},\n{"a": 2}', 2),
        ('{"a": 1}\n"text"', 2),
        ('// exported\n{"a": 1}', 1),
    ],
)
def test_broken_json_is_located(table_of, text, line):
    with pytest.raises(UserError, match=f"line {line}: "):
        cells(table_of(text))


def test_parquet_is_known_by_content(tmp_path):
    rows = [{"text": "A fine film", "meta": {"stars": 4}}, {"text": None, "meta": {"stars": 1}}]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "data")
    table = open_table(tmp_path / "data")
    assert table.columns == ("text", "meta.stars")
    assert cells(table) == [["A fine film", "4"], ["", "1"]]


def test_a_workbook_is_read_from_its_data_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the export"])
    sheet = book.create_sheet("Films")
    for row in [["Survey"], [], NAMES, *ROWS, [3, "No label"]]:
        sheet.append(row)
    book.save(tmp_path / "data")
    table = open_table(tmp_path / "data")
    assert list(table.rows()) == [(4, ROWS[0]), (5, ROWS[1]), (6, ["3", "No label", ""])]
    assert table.format.part == "Films"


@pytest.mark.parametrize("start", ["PAR1\x15", "PK\x03\x04"])
def test_a_cut_off_binary_table_is_a_short_error(table_of, start):
    with pytest.raises(UserError, match=r"Parquet|xlsx"):
        table_of(start + "the rest is lost")
