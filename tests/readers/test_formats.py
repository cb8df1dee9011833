"""How a file is read: the right rows, or a refusal that names the flag to add."""

import json
from functools import partial

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers import files
from bert_jax.readers.corpus import open_corpus
from bert_jax.readers.labelled.sources import open_inputs

TEXTS = [f"the {thing} came late on day {n}" for n, thing in enumerate(["bus", "box", "tea"] * 4)]
MODEL = {"text": "text", "label": "label"}
HEADERLESS = {"text": "0", "label": "1", "separator": ",", "header": "none", "encoding": "cp949"}


def lines(template, header=None):
    """A line for each text, which may use its `text`, its number `n`, a `flag` and a `team`."""
    cells = [
        {"text": text, "n": n, "flag": n % 2, "team": ("Front Desk", "Billing")[n % 3 // 2]}
        for n, text in enumerate(TEXTS)
    ]
    return "\n".join([*filter(None, [header]), *(template.format(**row) for row in cells)]) + "\n"


@pytest.fixture
def read(tmp_path):
    def inputs(content, name="a.csv", target=None, trained=None, finds_pairs=True, **data):
        (path := tmp_path / name).write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        options = {"target": target, "trained": trained, "finds_pairs": finds_pairs}
        return open_inputs(str(path), "text", DataSettings(**data), **options)

    return inputs


def texts(inputs):
    return [item.text for item in inputs]


@pytest.mark.parametrize("trained", [MODEL, HEADERLESS, None], ids=["headed", "headerless", "none"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", lines("{text}")),
        ("a.csv", lines('"{text}"')),
        ("a.csv", lines("{text}", "Message")),
        ("a.csv", lines("{text}\n", "# Saved in May\nmessage")),
        ("a.csv", lines("{text}", "Our survey of the month of May\ntext")),
        ("a.csv", lines("{text},{team}", "remark,department")),
        ("a.csv", lines("{text},{team}")),
        ("a.csv", lines("{text},{flag}", "0,1")),
        ("a.csv", lines("{n},{text}", ",remark")),
        ("a.csv", lines("{n},{text},{flag}", "No.,Review,Stars")),
        ("a.csv", lines("{text},{flag}", "Source,Our shop\n\ntext,label")),
        ("a.csv", lines("{text};{flag}", "sep=;\nremark;stars")),
        ("a.txt", lines("{text}\t{flag}", "Summary\n")),
        ("a.txt", lines("{n}|{text}")),
        ("a.json", json.dumps({"message": "ok", "result": {"rows": [{"text": t} for t in TEXTS]}})),
        (
            "a.json",
            json.dumps({"description": "Some of our texts", "data": [{"t": t} for t in TEXTS]}),
        ),
        ("a.json", json.dumps({"texts": TEXTS, "ids": list(range(12))})),
    ],
)
def test_each_data_row_gives_one_input_whatever_the_model_remembers(read, name, content, trained):
    assert texts(read(content, name, trained=trained)) == TEXTS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (lines("ann,{text}", "author,text\n[deleted],[removed]"), ["[removed]", *TEXTS]),
        ("text,kind,via\nso slow,praise,mail\n\nwhy so,question,tweet\n", ["so slow", "why so"]),
        (
            "win some cash right now,spam\n" + lines("{text},ham"),
            ["win some cash right now", *TEXTS],
        ),
        ('{"text": "so good", "spans": [{"text": "good"}]}', ["so good"]),
    ],
)
def test_data_that_looks_like_something_else_is_data(read, content, expected):
    assert texts(read(content, trained={"text": "text", "label": "spam"})) == expected


@pytest.mark.parametrize(
    "content",
    [
        "open the gate, please\nbring the bill, thanks\n" * 6,
        '"Stop," she said.\n"Why," he asked.\n' * 6,
        "She came on May 5, 1990\nHe left on June 2, 2001\n",
        "It came to $1,400\nWe paid 3,250\n",
        "Der Tee kostet 3,50\nDas Brot kostet 2,20\n",
        "예,곧가겠습니다\n글쎄요,잘모르겠습니다\n",
        "Rain today | The Post\nSun tomorrow | The Mail\n",
    ],
)
def test_prose_keeps_its_whole_lines(read, content):
    assert texts(read(content, "a.txt", trained=MODEL)) == content.splitlines()


@pytest.mark.parametrize(
    ("name", "content", "message", "key", "count"),
    [
        ("a.csv", lines("{text}", "Remarks"), "line 1: .* header.*--header", {"header": "1"}, 12),
        ("a.csv", lines("{text}", "Notes from guests"), "--header", {"header": "1"}, 12),
        ("a.csv", lines("{text}", "How was it for you?"), "--header", {"header": "1"}, 12),
        ("a.txt", lines("{text}", "Review"), "line 1: .* header", {"header": "none"}, 13),
        (
            "a.csv",
            lines("{text},{flag}", "How was it for you?,Stars"),
            "--header",
            {"header": "1"},
            12,
        ),
        ("a.csv", lines("{text}, please"), "split at ','.*--separator", {"separator": "none"}, 12),
        ("a.txt", "예,곧가겠습니다\n" * 10, "--separator", {"separator": "none"}, 10),
        ("a.txt", b"price \xa35\n", "encoding may be .*--encoding", {"encoding": "cp1252"}, 1),
        (
            "a.csv",
            lines("{text},{text}", "ask,document"),
            "ask, document.*a pair",
            {"text": "1"},
            12,
        ),
        (
            "a.csv",
            lines("{text},", "remark,comment") + "a b,c d",
            "remark, comment",
            {"text": "0"},
            13,
        ),
    ],
)
def test_a_close_call_is_refused_until_a_flag_settles_it(read, name, content, message, key, count):
    with pytest.raises(UserError, match=message):
        read(content, name)
    assert len(texts(read(content, name, **key))) == count


def test_what_a_flag_settled_is_remembered(read):
    content = "it’s fine and it wasn’t late^1\nso good^0\n".encode("cp1252")
    flags = {"separator": "^", "header": "none", "encoding": "cp1252"}
    with pytest.raises(UserError, match="--encoding"):
        read(content, "a.txt")
    trained = read(content, "a.txt", "class", **flags).columns
    assert texts(read(content, "b.txt", trained=trained)) == [
        "it’s fine and it wasn’t late",
        "so good",
    ]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp949", "정말 좋다"),
        ("cp949", lines("{text} 긍정")),
        ("cp1252", "Größe ändern, bitte schön"),
        ("cp1251", "Поезд сегодня пришёл очень поздно"),
        ("cp1251", lines("{text} хорошо")),
        ("cp1251", "".join(f"Поезд сегодня пришёл очень поздно, всё{n}\n" for n in range(60))),
        ("koi8-r", "Поезд сегодня пришел очень поздно"),
        ("cp932", "今日の電車はとても遅かった"),
        ("iso2022_jp", "今日の電車はとても遅かった"),
        ("gbk", "今天的火车来得很晚"),
        ("big5", "今天的火車來得很晚"),
        ("utf-8", "one +AGE- two ~{<:Ky~}"),
    ],
)
@pytest.mark.parametrize("lead", [0, 40_000], ids=["at once", "late"])
def test_any_encoding_is_read(tmp_path, encoding, text, lead):
    text = "plain words\n" * lead + text
    (tmp_path / "a").write_bytes(text.encode(encoding))
    assert list(files.read_lines(tmp_path / "a")) == text.splitlines()


@pytest.mark.parametrize(
    ("encoding", "text"),
    [("cp1252", "Ça ne fonctionne pas0"), ("cp932", "すぐに壊れてしまいました0")],
)
def test_words_that_mislead_chardet_are_refused(read, encoding, text):
    with pytest.raises(UserError, match="--encoding"):
        read(f'text,label\n"{text}",0\n'.encode(encoding))


@pytest.mark.parametrize("orient", ["columns", "index", "split", "table"])
@pytest.mark.parametrize("index", [range(12), [f"row {n}" for n in range(12)]])
def test_each_json_layout_of_pandas_gives_its_rows(read, orient, index):
    rows = {key: {"text": TEXTS[n], "label": n % 2} for n, key in enumerate(index)}
    cells = [list(row.values()) for row in rows.values()]
    layouts = {
        "columns": {name: {key: rows[key][name] for key in rows} for name in ("text", "label")},
        "index": rows,
        "split": {"columns": ["text", "label"], "index": list(index), "data": cells},
        "table": {"schema": {"fields": [{"name": "text"}]}, "data": list(rows.values())},
    }
    content = json.dumps(layouts[orient])
    found = [(item.text, *item.label) for item in read(content, "a.json", target="class")]
    assert found == list(zip(TEXTS, "01" * 6, strict=True))


@pytest.mark.parametrize(("whole", "stray"), [(1, 1), (600, 1), (10, 40)])
def test_utf8_with_stray_bytes_is_refused_by_line(read, whole, stray):
    with pytest.raises(UserError, match=f"line {whole + 1}: bytes that are not utf-8"):
        list(read("it’s fine\n".encode() * whole + b"a caf\xe9 near us\n" * stray, "a.txt"))


@pytest.mark.parametrize(
    ("header", "row", "roles"),
    [
        ("message,label,comment", "{text},{flag},", "message label"),
        ("text,spam,labeled_by", "{text},{flag},{team}", "text spam"),
        ("title,review,sentiment", "{text},{text},{flag}", "review sentiment"),
        ("text,spam,predicted_label", "{text},{flag},{flag}", "text spam"),
        ("query,document,label", "{text},{text},{flag}", "query document label"),
        (
            "Quality,#1 ID,#2 ID,#1 String,#2 String",
            "{flag},{n},{n},{text},{text}",
            "#1 String #2 String Quality",
        ),
        ("index,question,sentence,label", "{n},{text},{text},{team}", "question sentence label"),
        (
            "pairID,genre,sentence1_parse,sentence1,sentence2,label1,gold_label",
            "{n},{team},( {text} ),{text},{text},{flag},{flag}",
            "sentence1 sentence2 gold_label",
        ),
    ],
)
def test_columns_are_not_mistaken_for_their_neighbours(read, header, row, roles):
    content = lines(row, header).replace(",\n", ",seen by two people\n", 1)
    found = read(content, target="class").columns
    assert " ".join(found[key] for key in ("text", "text_pair", "label") if key in found) == roles


def test_a_named_column_is_used_alone_and_the_other_is_named(read):
    content = lines("{text},so good", "sentence1,sentence2")
    inputs = read(content, text="sentence1")
    assert [item[:2] for item in inputs] == [(text, None) for text in TEXTS]
    assert "not read: 'sentence2'" in inputs.describe()
    for options in ({"trained": MODEL}, {"finds_pairs": False}):
        with pytest.raises(UserError, match="sentence1, sentence2"):
            read(content, **options)


def test_a_model_from_elsewhere_drops_neither_of_two_texts(read):
    with pytest.raises(UserError, match=r"search, text.*--text_pair"):
        read(lines("{text},{text}", "search,text"))


def test_a_row_under_another_key_is_no_empty_text(read):
    with pytest.raises(UserError, match="line 2: no 'text', but a key 'body'"):
        list(read('{"text": "so good"}\n{"body": "so bad"}', trained=MODEL))


def test_a_column_without_any_text_is_refused(read):
    with pytest.raises(UserError, match="'text' is empty"):
        read(lines("{n},,{flag}", "id,text,label"), trained=MODEL)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return partial(open_inputs, str(path), "text")


@pytest.mark.parametrize("cell", ["=A2&A3", "#REF!"])
def test_a_cell_without_a_value_is_refused_only_where_it_is_used(tmp_path, cell):
    opened = workbook(
        tmp_path / "a.xlsx", one=[["text", "note"], ["so good", "x"], ["so bad", cell]]
    )
    assert texts(opened(DataSettings())) == ["so good", "so bad"]
    with pytest.raises(UserError, match=r"line 3: .* no saved value"):
        list(opened(DataSettings(text="note")))


def test_of_two_sheets_of_data_one_must_be_named(tmp_path):
    rows = [["text", "label"], *([text, 1] for text in TEXTS)]
    opened = workbook(tmp_path / "a.xlsx", May=rows, June=rows[:3])
    with pytest.raises(UserError, match=r"May, June.*--sheet"):
        opened(DataSettings())
    assert texts(opened(DataSettings(sheet="june"))) == TEXTS[:2]


def test_a_point_among_semicolons_needs_a_flag_that_is_then_remembered(read):
    content = "text;price\nso good;1.400\nso bad;2.250\n"
    with pytest.raises(UserError, match=r"line 2: '1\.400'.*--decimal"):
        list(read(content, target="number"))
    trained = read(content, target="number", decimal=",").columns
    for other, expected in (
        (content, 1400),
        (content.replace(";", ","), 1.4),
        (content + "ok;0.5", 1.4),
    ):
        assert float(*next(iter(read(other, target="number", trained=trained))).label) == expected


def test_left_out_rows_are_named_up_to_a_bound(read):
    inputs = read("text,label\n" + "so good,1\n,\n" * 1000)
    assert len(texts(inputs)) == 1000
    listed = ", ".join(map(str, range(3, 42, 2)))
    assert inputs.left_out == {f"empty rows (lines {listed}, ...)": 1000}


@pytest.mark.parametrize("layout", [None, "line"])
def test_wikiextractor_s_tags_are_no_text(tmp_path, layout):
    articles = [
        f'<doc id="{n}" title="A > B">\nTitle\n\n{text}\n\n</doc>\n' for n, text in enumerate(TEXTS)
    ]
    (tmp_path / "wiki_00").write_text("".join(articles))
    documents = list(open_corpus(str(tmp_path), layout=layout).documents())
    assert "\n".join(documents) == "\n".join(f"Title\n{text}" for text in TEXTS)
    assert len(documents) == (24 if layout else 12)


def test_parquet_that_repeats_a_long_value_is_refused_for_its_expansion(tmp_path):
    column = pyarrow.DictionaryArray.from_arrays([0] * 1000, ["so good " * 20_000])
    pyarrow.parquet.write_table(
        pyarrow.table({"text": column}), tmp_path / "a", compression="zstd", store_schema=False
    )
    with pytest.raises(UserError, match="unpacks to more than"):
        open_inputs(str(tmp_path / "a"), "text", DataSettings())
