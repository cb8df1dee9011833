import subprocess
import sys

import pytest

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.labelled.sources import open_inputs

NSMC = {"text": "document", "label": "label"}
FIRST_TWO = {"text": "0", "label": "1"}
STS = {"text": "sentence1", "text_pair": "sentence2", "label": "score"}
WNUT = FIRST_TWO | {"unit": "word"}
UNER = {"text": "1", "label": "2", "unit": "word"}
SQUAD = {"text": "question", "text_pair": "context", "label": "answers"}


def roles(inputs):
    keys = ("text", "text_pair", "label", "unit")
    return {key: name for key, name in inputs.columns.items() if key in keys}


@pytest.mark.parametrize(
    ("name", "form", "count", "columns"),
    [
        ("nsmc/ratings_test.txt", "text", 50_000, NSMC),
        ("nsmc/train_from_raw.txt.gz", "text", 150_000, NSMC),
        ("goemotions/train.tsv", "text", 43_410, FIRST_TWO),
        ("goemotions/dev.tsv", "text", 5426, FIRST_TWO),
        ("goemotions/test.tsv", "text", 5427, FIRST_TWO),
        ("kornlu/sts-train.tsv", "text", 5749, STS),
        ("kornlu/sts-dev.tsv", "text", 1500, STS),
        ("kornlu/sts-test.tsv", "text", 1379, STS),
        ("klue/klue-sts-v1.1_dev.json", "text", 519, STS | {"label": "labels.label"}),
        ("klue/klue-ner-v1.1_dev.tsv", "tokens", 5000, FIRST_TWO | {"unit": "character"}),
        ("wnut17/wnut17train.conll", "tokens", 3394, WNUT),
        ("wnut17/emerging.dev.conll", "tokens", 1009, WNUT),
        ("wnut17/emerging.test.annotated", "tokens", 1287, WNUT),
        ("uner_en_ewt/en_ewt-ud-dev.iob2", "tokens", 2001, UNER),
        ("uner_en_ewt/en_ewt-ud-test.iob2", "tokens", 2077, UNER),
        (
            "ud_korean_kaist/kaist_dev_first50.conllu",
            "tokens",
            50,
            {"text": "form", "label": "upos", "unit": "word"},
        ),
        ("xquad/xquad.en.json", "question", 1190, SQUAD),
    ],
)
def test_public_files_give_their_published_counts(shared_data, name, form, count, columns):
    source, target = str(shared_data / name), "number" if "sts" in name else "class"
    inputs = open_inputs(source, form, DataSettings(), target=target)
    assert roles(inputs) == columns
    assert sum(1 for _ in inputs) == count
    assert not inputs.left_out
    for trained in (columns, None):
        unlabelled = open_inputs(source, form, DataSettings(), trained=trained)
        assert next(iter(unlabelled)) == next(iter(inputs))._replace(label=None)


def test_inputs_say_where_they_stand_and_can_be_read_again(inputs_of, tmp_path):
    inputs = inputs_of("id,text,label\n7,so good,1\n\n8,,\n", target="class", keep=["id"])
    path = tmp_path / "data"
    rows = [("so good", ("1",), f"{path}, line 2", ("7",)), ("", ("",), f"{path}, line 4", ("8",))]
    for _ in range(2):
        assert [(i.text, i.label, i.where, i.kept) for i in inputs] == rows
    assert inputs.left_out == {"empty rows (line 3)": 1}
    assert inputs.describe() == (
        f"{path}, delimited text, encoding 'utf-8', separator ',', header 'line 1' "
        "(text 'text', label 'label')"
    )


@pytest.mark.parametrize(
    ("content", "target", "columns"),
    [
        ("재미있는 영화␞1\n지루한 영화␞0\n", "class", FIRST_TWO),
        ("pos\tso good\nneg\tso bad\n", "class", {"text": "1", "label": "0"}),
        (
            "so good\tvery happy\nso bad\tvery sad\nfine by me\tvery happy\nno way\tvery sad\n",
            "class",
            FIRST_TWO,
        ),
        ("90001\tso good\t1\n70002\tso bad\t0\n", "class", {"text": "1", "label": "2"}),
        (
            "id,excerpt,target,error\n1,so good,-0.3,0.4\n",
            "number",
            {"text": "excerpt", "label": "target"},
        ),
        ("id,text,stars\n1,so good,4\n2,so bad,1\n", "number", {"text": "text", "label": "stars"}),
        ("year,text,label\n2001,so good,high\n", "number", {"text": "text", "label": "label"}),
        (
            "premise,hypothesis,label\nHe ran.,He moved.,yes\n",
            "class",
            {"text": "premise", "text_pair": "hypothesis", "label": "label"},
        ),
        (
            "id,qid1,question1,question2,is_duplicate\n"
            "1,5,Why so?,How so?,0\n2,7,Who is?,What is?,1\n",
            "class",
            {"text": "question1", "text_pair": "question2", "label": "is_duplicate"},
        ),
    ],
)
def test_columns_are_found_by_name_or_content(inputs_of, content, target, columns):
    assert roles(inputs_of(content, target=target)) == columns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,toxic,rude\nso good,0,0\nso bad,0,0\n", "toxic, rude.*data.label or --label"),
        ("id,text\n1,so good\n2,so bad\n", "labels cannot be found"),
        ("left,right,label\nHe ran.,He moved.,1\nI sat.,I rested.,0\n", "left, right.*--text"),
        ("Only a sentence.\nAnd one more.\n", "plain text"),
        ("id,text,label\n", "no examples"),
    ],
)
def test_doubt_about_columns_is_an_error(inputs_of, content, message):
    with pytest.raises(UserError, match=message):
        inputs_of(content, target="class")


def test_several_label_columns_can_be_given(inputs_of):
    inputs = inputs_of("text,toxic,rude\nso bad,0,1\n", target="class", label="Rude, toxic")
    assert [i.label for i in inputs] == [("1", "0")]
    assert inputs.columns["label"] == "rude,toxic"


def test_a_pair_can_be_turned_off(inputs_of):
    content = "sentence1,sentence2,label\nHe ran.,He moved.,1\n"
    single = inputs_of(content, target="class", text="sentence1", text_pair="none")
    assert [i[:2] for i in single] == [("He ran.", None)]
    assert [i[:2] for i in inputs_of(content, trained=single.columns)] == [("He ran.", None)]


@pytest.mark.parametrize(
    ("content", "trained", "texts"),
    [
        ("Yes, it is.\n\n  No.\n", NSMC, ["Yes, it is.", "", "  No."]),
        ("", NSMC, []),
        ("\n", NSMC, [""]),
        ('Memo\n"Yes, it is."\n\nNo.\n', {"text": "Memo"}, ["Yes, it is.", "", "No."]),
        ("text\nso good\n\nso bad\n", NSMC, ["so good", "", "so bad"]),
        ("id\tdocument\n1\t\n2\tso bad\n", NSMC, ["", "so bad"]),
        ('{"text": "so good", "memo": "so bad"}\n', {"text": "memo"}, ["so bad"]),
        ("id,review\n1,so good\n", NSMC, ["so good"]),
        ("0\nso good\n", FIRST_TWO, ["0", "so good"]),
        (
            "1\tso good\ta note\n0\tso bad\tmy note\n",
            {"text": "1", "label": "0"},
            ["so good", "so bad"],
        ),
        ("so good\ta note\nso bad\tmy note\n", {"text": "1", "label": "0"}, ["so good", "so bad"]),
        ("17\tso good\n18\tso bad\n", FIRST_TWO, ["so good", "so bad"]),
    ],
)
def test_without_labels_every_input_is_read_once(inputs_of, content, trained, texts):
    assert [(i.text, i.label) for i in inputs_of(content, trained=trained)] == [
        (text, None) for text in texts
    ]


def test_a_model_of_pairs_needs_pairs(inputs_of):
    assert [i[:2] for i in inputs_of("He ran.\tHe moved.\n", trained=STS)] == [
        ("He ran.", "He moved.")
    ]
    with pytest.raises(UserError, match="trained on pairs"):
        inputs_of("He ran.\n", trained=STS)


def test_files_of_pairs_and_of_single_texts_do_not_mix(tmp_path):
    (tmp_path / "a.csv").write_text("text,label\nso good,1\n")
    (tmp_path / "b.csv").write_text("sentence1,sentence2,label\nHe ran.,He moved.,1\n")
    with pytest.raises(UserError, match="different kinds of input"):
        open_inputs(str(tmp_path), "text", DataSettings(), target="class")


def test_reading_imports_neither_jax_nor_tensorflow():
    code = "import sys, bert_jax.readers.labelled.sources\n"
    code += "assert not {'jax', 'tensorflow'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
