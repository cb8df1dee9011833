import pyarrow.parquet
import pytest

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.labelled.sources import open_inputs

SENTENCES = [[("Ann", "B-PER"), ("ran", "O")], [("#", "O"), ("Oslo", "B-LOC")]]
CONLLU = """# text = Don't go
1-2 Don't _ _ _ _ _ _ _ _
1 Do do AUX VB _ 3 aux _ _
2 n't not PART RB _ 3 advmod _ _
2.1 you you PRON PRP _ _ _ _ _
3 go go VERB VB _ 0 root _ _
""".replace(" ", "\t").replace("#\ttext\t=\tDon't\tgo", "# text = Don't go")


def words(one):
    return [one.text[start:end] for start, end in one.units]


def tagged(inputs):
    return [list(zip(words(one), one.label, strict=True)) for one in inputs]


@pytest.mark.parametrize(
    "content",
    [
        "Ann\tB-PER\nran\tO\n\t\n#\tO\nOslo\tB-LOC",
        "# newdoc\nAnn  B-PER\nran O \n\n\n# text = # Oslo\n# O\nOslo B-LOC\n\n",
        "-DOCSTART- -X- -X- O\n\n"
        "Ann NNP B-NP B-PER\nran VBD B-VP O\n\n# SYM O O\nOslo NNP B-NP B-LOC\n",
        "# id 1\n1\tAnn\tB-PER\t-\tx\n2\tran\tO\t-\t-\n\n1\t#\tO\t-\t-\n2\tOslo\tB-LOC\t-\tx\n",
        "token\ttag\nAnn\tB-PER\nran\tO\n\n#\tO\nOslo\tB-LOC\n",
        '{"tokens": ["Ann", "ran"], "pos_tags": [1, 2], "ner_tags": ["B-PER", "O"]}\n'
        '{"tokens": ["#", "Oslo"], "pos_tags": [3, 1], "ner_tags": ["O", "B-LOC"]}\n',
        """id,tokens,tags\n1,"['Ann', 'ran']","['B-PER', 'O']"\n"""
        """2,"['#', 'Oslo']","['O', 'B-LOC']"\n""",
    ],
)
def test_every_dialect_gives_the_same_sentences(inputs_of, content):
    inputs = inputs_of(content, "tokens", "class")
    assert tagged(inputs) == SENTENCES
    assert inputs.columns["unit"] == "word"
    for trained in (inputs.columns, {"text": "1", "label": "2", "unit": "word"}):
        unlabelled = inputs_of(content, "tokens", trained=trained)
        assert [one[:4] for one in unlabelled] == [
            ("Ann ran", None, None, ((0, 3), (4, 7))),
            ("# Oslo", None, None, ((0, 1), (2, 6))),
        ]


def test_parquet_lists_are_tokens_and_tags(tmp_path):
    table = pyarrow.table({"tokens": [["Ann", "ran"]], "tags": [[1, 0]]})
    pyarrow.parquet.write_table(table, tmp_path / "data")
    inputs = open_inputs(str(tmp_path / "data"), "tokens", DataSettings(), target="class")
    assert tagged(inputs) == [[("Ann", "1"), ("ran", "0")]]


def test_conllu_gives_its_words_and_any_column_by_name(inputs_of):
    (one,) = inputs_of(CONLLU, "tokens", "class")
    assert (one.text, one.label) == ("Do n't go", ("AUX", "PART", "VERB"))
    assert one.where.endswith("line 3")
    assert [i.label for i in inputs_of(CONLLU, "tokens", "class", label="XPOS")] == [
        ("VB", "RB", "VB")
    ]


@pytest.mark.parametrize("gap", ["\t", " "])
def test_spaces_between_characters_are_text_but_no_units(inputs_of, gap):
    content = "##\xa0a-1\t약 <3개:QT>#\n" + "약|O\n |B-QT\n3|I-QT\n개|I-QT\n#|O\n".replace("|", gap)
    inputs = inputs_of(content, "tokens", "class")
    assert inputs.columns["unit"] == "character"
    assert [one.text for one in inputs] == ["약 3개#"]
    assert tagged(inputs) == [[("약", "O"), ("3", "B-QT"), ("개", "I-QT"), ("#", "O")]]


def test_an_empty_word_is_counted_and_shifts_no_tag(inputs_of):
    content = '{"tokens": ["Ann", "", "ran"], "tags": ["B-PER", "B-LOC", "O"]}'
    inputs = inputs_of(content, "tokens", "class")
    assert tagged(inputs) == SENTENCES[:1]
    assert inputs.left_out == {"empty words (data, line 1)": 1}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Ann\nran\n\n#\nOslo\n", [("Ann ran", 2), ("# Oslo", 2)]),
        ("## a-1\n약\n \n3\n\n개\n", [("약 3", 2), ("개", 1)]),
        ("Ann ran home\nBob sat down\n\nIt rained hard\nWe all left\n", None),
        ("Oslo\nParis\n", None),
        ("I\n", None),
        ("Thanks I guess\n", None),
    ],
)
def test_untagged_tokens_are_told_from_plain_text(inputs_of, content, expected):
    found = [(one.text, one.units and len(one.units)) for one in inputs_of(content, "tokens")]
    assert found == (expected or [(line, None) for line in content.splitlines()])


def test_a_text_column_has_no_units(inputs_of):
    (one,) = inputs_of('{"text": "Ann ran", "topics": ["sport"]}', "tokens")
    assert (one.text, one.units) == ("Ann ran", None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Ann\tB-PER\nran\tO\nhome\n\nOslo\tB-LOC\n", "line 3: 1 columns"),
        ('{"tokens": ["Ann", "ran"], "tags": ["O"]}', "line 1: 2 tokens but 1 tags"),
        ("Ann NNP nsubj\nran VBD root\n\n", "1, 2.*--label"),
        ("Ann\nran\nhome\n\n", "tags cannot be found"),
        ("text\tlabel\nso good\t1\nso bad\t0\n", "no tagged tokens"),
    ],
)
def test_broken_tags_are_reported(inputs_of, content, message):
    with pytest.raises(UserError, match=message):
        list(inputs_of(content, "tokens", "class"))
