"""Each format, in the forms that people, Windows and spreadsheets save it in."""

import csv
import gzip
import io
import json
import os
import subprocess
import sys
import threading
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

import bert_jax
from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers import files
from bert_jax.readers.corpus import open_corpus
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.tasks.classify import Classifier
from bert_jax.tasks.labels.classes import Classes

KOREAN = [
    "정말 재미있는 영화, 또 보고 싶다",
    "너무 길고 지루한 이야기였다",
    "음악이 아주 마음에 들었다",
    "줄거리가 전혀 이해되지 않는다",
    "가족과 함께 보기 좋은 작품",
    "표 값이 아까운 영화였다",
]
ENGLISH = [
    "A fine film, with a café scene",
    "Far too long – and rather dull",
    "I loved the naïve music in it",
    "The plot made no sense",
    "We would watch it again",
    "Not worth the €12 we paid",
]
LANGUAGES = {"ko": (KOREAN, "긍정", "cp949"), "en": (ENGLISH, "café", "cp1252")}
SCORES = [4.5, -1.25, 1234.5, 0.5, 3.75, 2500.25]


def decomposed(value):
    return json.loads(unicodedata.normalize("NFD", json.dumps(value, ensure_ascii=False)))


class Sample(NamedTuple):
    form: str
    target: str
    rows: list[list]  # the header first
    expected: list[tuple]  # text, pair and label


def sample(kind, language):
    texts, word, _ = LANGUAGES[language]
    if kind == "classes":
        labels = [word, "NA", "01", "1.0", word, "NA"]
        rows = [[i + 1, *row] for i, row in enumerate(zip(texts, labels, strict=True))]
        expected = [(text, None, (label,)) for _, text, label in rows]
        return Sample("text", "class", [["id", "text", "label"], *rows], expected)
    if kind == "numbers":
        rows = [[i + 1, *row] for i, row in enumerate(zip(texts, SCORES, strict=True))]
        expected = [(text, None, (str(score),)) for _, text, score in rows]
        return Sample("text", "number", [["id", "text", "score"], *rows], expected)
    if kind == "mappings":
        rows = [[text, texts[i - 1]] for i, text in enumerate(texts)]
        expected = [(source, None, (target,)) for source, target in rows]
        return Sample("mapping", "class", [["source", "target"], *rows], expected)
    if kind == "questions":  # The answer is the second of three occurrences.
        rows = [[t + "?", f"{t} {t} {t}", " ".join(t.split()[:2]), len(t) + 1] for t in texts]
        expected = [(q, context, ((answer, start),)) for q, context, answer, start in rows]
        names = ["question", "context", "answer", "answer_start"]
        return Sample("question", "class", [names, *rows], expected)
    rows = [[text.split(), [f"B-{word}"] + ["O"] * text.count(" ")] for text in texts]
    expected = [(" ".join(words), None, tuple(tags)) for words, tags in rows]
    return Sample("tokens", "class", [["tokens", "tags"], *rows], expected)


def cell_of(value):
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list) else value


def delimited(rows, delimiter=",", **options):
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter, lineterminator="\n", **options)
    writer.writerows(map(cell_of, row) for row in rows)
    return text.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def json_lines(rows, ensure_ascii=False):
    return "".join(json.dumps(row, ensure_ascii=ensure_ascii) + "\n" for row in records(rows))


def squad(rows):
    paragraphs = [
        {"context": context, "qas": [{"question": q, "answers": [{"text": a, "answer_start": at}]}]}
        for q, context, a, at in rows[1:]
    ]
    return json.dumps({"data": [{"paragraphs": paragraphs}]}, ensure_ascii=False, indent=1)


def xlsx(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(map(cell_of, row)))
    book.save(data := io.BytesIO())
    return data.getvalue()


def parquet(rows, **metadata):
    table = pyarrow.Table.from_pylist(records(rows), metadata=metadata)
    pyarrow.parquet.write_table(table, data := io.BytesIO())
    return data.getvalue()


def token_rows(rows):
    return [row for words, tags in rows[1:] for row in [*zip(words, tags, strict=True), ("", "")]]


def conll(rows, gap="\t"):
    return "".join(gap.join(row).strip() + "\n" for row in token_rows(rows))


def conllu(rows):
    return "".join(
        f"# text = {' '.join(words)}\n"
        + "".join(
            f"{i + 1}\t{word}\t_\t{tags[i]}\t_\t_\t0\tdep\t_\t_\n" for i, word in enumerate(words)
        )
        + "\n"
        for words, tags in rows[1:]
    )


GRIDS = {
    "csv": delimited,
    "tsv": lambda rows: delimited(rows, "\t"),
    "semicolons": lambda rows: delimited(rows, ";"),
    "xlsx": xlsx,
}
NAMED = {
    "jsonl": json_lines,
    "escaped jsonl": lambda rows: json_lines(rows, ensure_ascii=True),
    "json": lambda rows: json.dumps(records(rows), ensure_ascii=False, indent=2),
    "parquet": parquet,
}
SPECIAL = {
    "questions": {"squad": squad},
    "tokens": {
        "conll": conll,
        "conll with spaces": lambda rows: conll(rows, " "),
        "conll saved as csv": lambda rows: delimited(token_rows(rows)),
        "conll in quotes": lambda rows: delimited(token_rows(rows), "\t", quoting=csv.QUOTE_ALL),
        "conllu": conllu,
    },
}
BYTES = {  # from the text and the language's Windows encoding
    "utf-8": lambda text, _: text.encode(),
    "bom": lambda text, _: text.encode("utf-8-sig"),
    "utf-16": lambda text, _: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text, _: f"\ufeff{text}".encode("utf-16-be"),
    "windows": lambda text, encoding: text.replace("\n", "\r\n").encode(encoding),
    "cr": lambda text, _: text.replace("\n", "\r").encode(),
    "no last line end": lambda text, _: text.rstrip("\n").encode(),
    "gzip": lambda text, _: gzip.compress(text.encode()),
}


class Form(NamedTuple):
    change: Callable[[list], list] = lambda rows: rows
    left_out: dict[str, int] | None = None
    encode: Callable[[str, str], bytes] = BYTES["utf-8"]


def padded(cells, rows):
    return [*cells, *[""] * (len(rows[0]) - len(cells))]


def spaced(value):
    return f" {value} " if isinstance(value, str) else value


EVERYWHERE = {"decomposed": Form(decomposed)}
WITH_NAMES = {
    "capitals": Form(lambda rows: [[name.upper() for name in rows[0]], *rows[1:]]),
    "stray spaces": Form(lambda rows: [list(map(spaced, row)) for row in rows]),
    "reversed columns": Form(lambda rows: [row[::-1] for row in rows]),
}
IN_GRIDS = {
    "titles": Form(
        lambda rows: [padded(["Survey of May"], rows), padded([], rows), *rows],
        {"title rows": 1, "empty rows": 1},
    ),
    "empty rows": Form(
        lambda rows: [*rows[:3], padded([], rows), [], *rows[3:]], {"empty rows": 2}
    ),
    "empty column": Form(lambda rows: [[*row, ""] for row in rows]),
    "two files joined": Form(lambda rows: [*rows[:4], rows[0], *rows[4:]], {"repeated headers": 1}),
}
WITH_IDS = {
    "units": Form(lambda rows: [rows[0], ["(no.)", "", "(1-5)"], *rows[1:]], {"rows of units": 1}),
    "total": Form(lambda rows: [*rows, ["Total", "", 3742.25]], {"rows of totals": 1}),
}


def cases():
    """Bytes are decoded in one place, and grids trimmed in one, so few formats get every form."""
    for kind in ("classes", "numbers", "mappings", "questions", "tokens"):
        for name, write in (GRIDS | NAMED | SPECIAL.get(kind, {})).items():
            forms = EVERYWHERE.copy()
            # Indented lists of a few words hold too little text to tell Windows' encodings apart.
            if name not in ("xlsx", "parquet") and (kind, name) != ("tokens", "json"):
                has_all = (kind, name) in [
                    ("classes", "csv"),
                    ("tokens", "conll"),
                    ("questions", "squad"),
                ]
                forms |= {
                    key: Form(encode=BYTES[key]) for key in (BYTES if has_all else ["windows"])
                }
            if kind == "classes" or name in ("csv", "jsonl"):
                forms |= WITH_NAMES if name in GRIDS | NAMED else {}
                forms |= IN_GRIDS if name in GRIDS else {}
            forms |= WITH_IDS if name in GRIDS and kind in ("classes", "numbers") else {}
            for key, form in forms.items():
                yield pytest.param(kind, write, form, id=f"{kind}-{name}-{key}")


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return str(path)


def saved_as(path, rows, write, form, language):
    content = write(form.change(rows))
    is_text = isinstance(content, str)
    return saved(path, form.encode(content, LANGUAGES[language][2]) if is_text else content)


def counts(inputs):
    return {reason.partition(" (")[0]: count for reason, count in inputs.left_out.items()}


@pytest.fixture
def read(tmp_path):
    def inputs(content, form="text", target="class"):
        return open_inputs(saved(tmp_path / "data", content), form, DataSettings(), target=target)

    return inputs


@pytest.mark.parametrize(("kind", "write", "form"), list(cases()))
def test_each_form_of_each_format_gives_the_right_inputs(tmp_path, kind, write, form):
    for language in LANGUAGES:
        shape, target, rows, expected = sample(kind, language)
        path = saved_as(tmp_path / language, rows, write, form, language)
        inputs = open_inputs(path, shape, DataSettings(), target=target)
        assert [item[:3] for item in inputs] == expected
        assert counts(inputs) == (form.left_out or {})
        unlabelled = open_inputs(path, shape, DataSettings(), trained=inputs.columns)
        assert [item[:2] for item in unlabelled] == [item[:2] for item in expected]


TEXT_FORMS = pytest.mark.parametrize(
    "form",
    [Form(decomposed), Form(encode=BYTES["utf-16"]), Form(encode=BYTES["windows"])],
    ids=["decomposed", "utf-16", "windows"],
)


@TEXT_FORMS
@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("layout", ["line", "blank", "heading"])
def test_each_form_of_plain_text_gives_the_right_documents(tmp_path, layout, language, form):
    texts = LANGUAGES[language][0]
    documents = {
        "line": texts,
        "blank": ["\n".join(texts[i : i + 2]) for i in (0, 2, 4)],
        "heading": [f"= {texts[i]} =\n{texts[i + 1]}" for i in (0, 2, 4)],
    }[layout]
    join = (" \n \n" if layout == "blank" else "\n").join
    path = saved_as(tmp_path / "data", documents, join, form, language)
    assert list(open_corpus(path).documents()) == documents


@TEXT_FORMS
def test_each_form_of_tagged_characters_gives_whole_syllables(tmp_path, form):
    def write(sentences):
        return "".join("## id\tx\n" + "".join(f"{c}\tO\n" for c in one) + "\n" for one in sentences)

    path = saved_as(tmp_path / "data", list(map(list, KOREAN)), write, form, "ko")
    inputs = open_inputs(path, "tokens", DataSettings(), target="class")
    assert [(item.text, item.units) for item in inputs] == [
        (text, tuple((i, i + 1) for i, c in enumerate(text) if c != " ")) for text in KOREAN
    ]


@TEXT_FORMS
def test_each_form_of_class_folders_gives_the_right_labels(tmp_path, form):
    expected = [(text, ("가", "긍정", "부정")[i // 2]) for i, text in enumerate(KOREAN)]
    for number, (text, label) in enumerate(expected):
        (folder := tmp_path / form.change(label)).mkdir(exist_ok=True)
        saved_as(folder / f"{number}.txt", text, str, form, "ko")
        for clutter in (".DS_Store", "._0.txt", "Thumbs.db", "Icon\r", "0.txt:Zone.Identifier"):
            saved(folder / clutter, b"\0\1")
    inputs = open_inputs(str(tmp_path), "text", DataSettings(), target="class")
    assert [(item.text, *item.label) for item in inputs] == expected


@pytest.mark.parametrize("shift", range(3))
def test_a_decomposed_syllable_may_straddle_two_blocks(tmp_path, monkeypatch, shift):
    monkeypatch.setattr(files, "BLOCK_BYTES", 1000)
    lines = ["a" * shift + "한글" * 300, "값"]
    saved(tmp_path / "data", "\n".join(decomposed(lines)))
    assert list(files.read_lines(tmp_path / "data")) == lines


@pytest.mark.parametrize(
    ("content", "text"),
    [
        ("\uf9e1 \u212b " + decomposed("한글"), "\uf9e1 \u212b 한글"),
        ('{"text": "a\\n\u0301b"}', "a\n\u0301b"),
        ('{"text": "cut off \\ud83d"}', "cut off \ufffd"),
        (parquet([["text"], [decomposed("한글").encode()]]), "한글"),
    ],
    ids=["hanja", "accent after an escape", "half an emoji", "bytes"],
)
def test_only_parts_are_composed(read, content, text):
    assert [item.text for item in read(content, target=None)] == [text]


@pytest.mark.parametrize("write", [squad, json_lines, delimited])
def test_an_answer_s_offset_may_count_the_parts_of_syllables(read, write):
    names = sample("questions", "ko").rows[0]
    question, before, answer, after = decomposed(
        ["누가?", "값을 낸 철수와 ", "철수", "의 친구 철수"]
    )
    rows = [names, [question, before + answer + after, answer, len(before)]]
    assert [item.label for item in read(write(rows), "question")] == [(("철수", 9),)]


@pytest.mark.parametrize("start", ["1200", "1200.0", "1,200", "1.200", "1.2E+03"])
def test_an_offset_may_be_formatted_as_a_spreadsheet_does(read, start):
    rows = [sample("questions", "en").rows[0], ["Who left?", "Ann " * 400, "Ann", start]]
    assert [item.label for item in read(delimited(rows), "question")] == [(("Ann", 1200),)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["4,5", "−1,25", "1,234"], [4.5, -1.25, 1.234]),
        (["1.234,5", "2.000", "0,5"], [1234.5, 2000, 0.5]),
        (["1,234.5", "2,000", "2.000"], [1234.5, 2000, 2]),
        (["1\xa0234,5", "1 000", "1,5E+02"], [1234.5, 1000, 150]),
        (["1'234.5", "3.800", ".5"], [1234.5, 3.8, 0.5]),
        (["1,234", *["1"] * 300, "4,5"], [1.234, *[1] * 300, 4.5]),
    ],
)
def test_numbers_are_read_by_the_marks_that_their_file_shows(read, cells, values):
    content = delimited([["text", "score"], *(["so good", cell] for cell in cells)], ";")
    assert [float(*item.label) for item in read(content, target="number")] == values


BODY = "so good,4\nso bad,1\nnot bad,3\nall right,2\n"
TEXTS = ["so good", "so bad", "not bad", "all right"]
NUMBERED = "".join(f"{number},{line}\n" for number, line in enumerate(BODY.splitlines()))


@pytest.mark.parametrize(
    ("content", "texts", "left_out"),
    [
        (f"text,score\n{BODY}합계,10", TEXTS, {"rows of totals": 1}),
        (f"text,score\n{BODY},10\n,\n", TEXTS, {"rows of totals": 1, "empty rows": 1}),
        (f"id,text,score\nSubtotal,,0\n{NUMBERED}", TEXTS, {"rows of totals": 1}),
        (f"text,score\n(free text),[stars]\n{BODY}", TEXTS, {"rows of units": 1}),
        (f"text,score\n본문,점수\n{BODY}", TEXTS, {"rows of units": 1}),
        (f"Survey of May,\n,\n{BODY}", TEXTS, {"title rows": 1, "empty rows": 1}),
        (f"Survey of May,,\n{NUMBERED}", TEXTS, {"title rows": 1}),
        (f"text,score\n{BODY}average,3", [*TEXTS, "average"], {}),
        (f"text,score\nTotal,9\n{BODY}", ["Total", *TEXTS], {}),
        (f"text,score\n{BODY},5", [*TEXTS, ""], {}),
        (f"text,score\n(sigh),2\n{BODY}", ["(sigh)", *TEXTS], {}),
        (f"text,score\nno idea,NA\n{BODY}", ["no idea", *TEXTS], {}),
        ("text,score,note\nkind,1,x\nmean,0,\nnice,1,\n", ["kind", "mean", "nice"], {}),
    ],
)
def test_rows_around_the_data_are_counted_and_their_look_alikes_are_kept(
    read, content, texts, left_out
):
    inputs = read(content, target="number")
    assert ([item.text for item in inputs], counts(inputs)) == (texts, left_out)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"text,score\n{BODY}Average,2.5", "line 6: 'Average, 2.5' may be a row of totals"),
        ("text,label\nso good,pos\nso bad,neg\nTotal,2", "line 4: 'Total, 2' may be"),
        (f"id,text,score\nno.,words,stars\n{NUMBERED}", "line 2: .* row of units"),
        (f"Survey of May,\n{BODY}", "line 1: 'Survey of May' may be a title"),
        ("text;score\nso good;4.5\nso bad;1,234\n", "line 3: '1,234' may be thousands"),
        ("text;score\nso good;4,5\nso bad;1.234\n", "line 3: '1.234' may be thousands"),
        ("text,score\nso good,4\nso bad,1,5\n", "line 3: 3 cells in a table of 2"),
        (
            '{"text": "so good", "score": 1}\n' * 200 + '{"text": "so bad", "stars": 0}',
            "line 201: no 'score', but a key 'stars'",
        ),
    ],
    ids=["average", "count", "units", "title", "comma", "point", "unquoted comma", "late key"],
)
def test_what_is_ambiguous_is_refused_by_line(read, content, message):
    with pytest.raises(UserError, match=message):
        list(read(content, target="number"))


def test_a_title_above_tagged_tokens_is_refused(read):
    with pytest.raises(UserError, match="line 1: a title"):
        read("Gold corpus\n\n" + conll(sample("tokens", "en").rows), "tokens")


def test_tokens_with_doubled_line_ends_are_refused(read):
    with pytest.raises(UserError, match="line 2: a blank line follows every token"):
        read(conll(sample("tokens", "en").rows).replace("\n", "\r\r\n"), "tokens")


def test_an_empty_row_does_not_make_a_table_of_words_one_token_a_line(read):
    inputs = read("id,text\n1,Ann\n\n2,Bob\n3,Eve\n4,Joe\n", "tokens", None)
    assert [item.text for item in inputs] == ["Ann", "Bob", "Eve", "Joe"]


def test_labels_match_however_a_list_or_a_model_spells_their_parts():
    task = Classifier(None, classes=Classes(("긍정", decomposed("부정"))), multi_label=True)
    cells = [json.dumps([decomposed("긍정")]), "부정"]
    targets = task.targets([Input("so good", label=(cell,)) for cell in cells])
    assert targets.tolist() == [[True, False], [False, True]]


def test_a_further_key_in_a_late_row_is_reported(read):
    inputs = read('{"text": "so good"}\n' * 200 + '{"text": "so bad", "note": "x"}', target=None)
    assert len(list(inputs)) == 201
    assert inputs.left_out == {"values under keys that the first rows lack (line 201)": 1}


def test_a_corpus_counts_the_rows_that_give_no_document(tmp_path):
    corpus = open_corpus(saved(tmp_path / "data", f"Survey\ntext,score\n,\n{BODY},7\nTotal,17"))
    assert list(corpus.documents()) == TEXTS
    reasons = ["title rows", "empty rows", "rows without text", "rows of totals"]
    assert corpus.left_out.counts == dict.fromkeys(reasons, 1)


@pytest.fixture(scope="module")
def models(stock_model):
    """Their tokenizer does not compose, like multilingual BERT's, and knows the samples."""
    characters = sorted(set("".join(KOREAN + ENGLISH)) - {" "})
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *characters]
    pieces += [f"##{character}" for character in characters]

    def make(head, *labels):
        keys = {"id2label": dict(enumerate(labels))} if labels else {}
        keys |= {"vocab_size": len(pieces), "num_hidden_layers": 1, "max_position_embeddings": 128}
        _, folder = stock_model(f"BertFor{head}", **keys)
        for path in folder.iterdir():
            if path.name not in ("config.json", "model.safetensors"):
                path.unlink()
        saved(folder / "vocab.txt", "\n".join(pieces))
        saved(folder / "tokenizer_config.json", '{"do_lower_case": false}')
        return folder

    return {
        "classes": make("SequenceClassification", "긍정", "NA", "01", "1.0"),
        "numbers": make("SequenceClassification", "score"),
        "tokens": make("TokenClassification", "O", "B-긍정"),
        "questions": make("QuestionAnswering"),
    }


@pytest.mark.parametrize("kind", ["classes", "numbers", "tokens", "questions"])
def test_evaluate_and_predict_give_the_clean_file_s_results(
    models, command, tmp_path, monkeypatch, kind
):
    model = bert_jax.load(models[kind])
    monkeypatch.setattr("bert_jax.inference.encoder.load", lambda *_: model)  # It compiles once.
    _, _, rows, expected = sample(kind, "ko")
    clean = saved(tmp_path / "clean", json_lines(rows))
    scores, predictions = (
        command(verb, models[kind], clean).out for verb in ("evaluate", "predict")
    )
    assert json.loads(scores)["examples"] == len(expected)
    answers = list(map(json.loads, predictions.splitlines()))
    if kind == "tokens":
        assert [answer["words"] for answer in answers] == [words for words, _ in rows[1:]]
    else:
        assert answers == model.predict([(a, b) if b else a for a, b, _ in expected])
    form = IN_GRIDS["titles"]._replace(encode=BYTES["windows"])
    path = saved_as(tmp_path / "data.csv", rows, GRIDS["semicolons"], form, "ko")
    for verb, result in (("predict", predictions), ("evaluate", scores)):
        out, err = command(verb, models[kind], path)
        assert out == result
        assert f"Left out of {path}: 1 title rows (line 1)." in err


def test_standard_input_is_called_so(models, command, monkeypatch, tmp_path):
    def piping(text, verb, *flags):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
        return command(verb, models["classes"], *flags).err

    err = piping(f"text,score\n,\n,1\n{BODY}", "embed", "--output", tmp_path / "x.npy")
    assert "Input: standard input, " in err and "Left out of standard input: 1 empty rows" in err
    assert "Read as empty texts: 1 rows without text (line 3)." in err
    assert len(np.load(tmp_path / "x.npy")) == 5
    with pytest.raises(SystemExit, match=r"^Error: standard input, line 6: 3 cells"):
        piping(f"text,score\n{BODY}a,b,c", "predict")


def test_a_named_pipe_is_read_whole_or_refused(models, command, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pytest.raises(UserError, match="is a pipe"):
        open_corpus(str(pipe))
    threading.Thread(target=saved, args=(pipe, f"text,score\n{BODY}"), daemon=True).start()
    assert len(command("predict", models["classes"], pipe).out.splitlines()) == 4


def test_an_ascii_locale_changes_neither_labels_nor_output(tmp_path):
    for label, text in zip(("긍정", "부정"), KOREAN, strict=False):
        (tmp_path / label).mkdir()
        saved(tmp_path / label / "a.txt", text)
    code = """if True:
        import sys
        from bert_jax.cli import command
        from bert_jax.config import DataSettings
        from bert_jax.readers.labelled.sources import open_inputs
        from bert_jax.cli.output import write_predictions
        inputs = open_inputs(sys.argv[1], "text", DataSettings(), target="class")
        command.run(lambda: write_predictions((item.label[0] + item.text for item in inputs), None))
    """
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    out = subprocess.check_output([sys.executable, "-c", code, tmp_path], env=os.environ | locale)
    assert out.decode().splitlines() == ["긍정" + KOREAN[0], "부정" + KOREAN[1]]
