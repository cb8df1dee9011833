import random

import pytest
from seqeval import scheme as strict
from seqeval.metrics.sequence_labeling import get_entities

from bert_jax.text.tags import entities, parse_tag, tag_scheme

TYPES = ["PER", "creative-work", "S"]
MARKS = {  # of a lone word, and of the first, an inner and the last of several
    "IOB1": "IIII",
    "IOB2": "BBII",
    "IOE1": "IIII",
    "IOE2": "EIIE",
    "IOBES": "SBIE",
    "BILOU": "UBIL",
    "BMES": "SBME",
}


def well_formed(name, chance):
    """(mark, type) of each word, and the entities that they spell."""
    (lone, first, inner, last), tags, spans = MARKS[name], [], []
    for _ in range(6):
        tags += [("O", "")] * chance.randint(0, 1)
        kind, size = chance.choice(TYPES), chance.randint(1, 4)
        marks = [lone] if size == 1 else [first, *inner * (size - 2), last]
        if tags and tags[-1][1] == kind:
            if name == "IOB1":
                marks[0] = "B"
            if name == "IOE1":
                tags[-1] = ("E", kind)
        spans.append((kind, len(tags), len(tags) + size))
        tags += [(mark, kind) for mark in marks]
    return tags, spans


def spelled(tags, form):
    return [form.format(mark=mark, type=kind) if kind else mark for mark, kind in tags]


@pytest.mark.parametrize(
    "form", ["{mark}-{type}", "{mark}_{type}", "{type}-{mark}", "{type}_{mark}"]
)
@pytest.mark.parametrize("name", MARKS)
def test_each_scheme_gives_its_entities_as_seqeval_does(name, form):
    chance = random.Random(0)
    sentences = [well_formed(name, chance) for _ in range(50)]
    scheme = tag_scheme(tag for tags, _ in sentences for tag in spelled(tags, form))
    for tags, spans in sentences:
        assert list(entities(spelled(tags, form), scheme)) == spans
        if name in ("IOB2", "IOE2", "IOBES", "BILOU"):
            theirs = strict.Tokens(
                spelled(tags, form),
                getattr(strict, name),
                suffix=form.startswith("{type}"),
                delimiter=form[6],
            )
            assert [(x.tag, x.start, x.end) for x in theirs.entities] == spans


@pytest.mark.parametrize("marks", ["BIES", "BILU", "BMES"])
@pytest.mark.parametrize("form", ["{mark}-{type}", "{type}_{mark}"])
def test_ill_formed_tags_are_read_as_seqeval_reads_them_by_default(marks, form):
    chance, usual = random.Random(0), dict(zip(marks + "O", "BIESO", strict=True))
    choices = [("O", ""), *((mark, kind) for mark in marks for kind in TYPES)]
    scheme = tag_scheme(spelled(choices, form))
    for _ in range(200):
        tags = chance.choices(choices, k=12)
        theirs = get_entities(spelled([(usual[m], kind) for m, kind in tags], "{mark}-{type}"))
        assert [(x, a, b - 1) for x, a, b in entities(spelled(tags, form), scheme)] == theirs


@pytest.mark.parametrize(
    ("tags", "found"),
    [
        ("B I I B O", [("_", 0, 3), ("_", 3, 4)]),
        ("B M E S", [("_", 0, 3), ("_", 3, 4)]),
        ("PER_B PER_I - LOC_B", [("PER", 0, 2), ("LOC", 3, 4)]),
        ("B_PS I O B_LC I", [("PS", 0, 2), ("LC", 3, 5)]),
        ("b-per i-per o", [("per", 0, 2)]),
        ("[CLS] B-PER I-PER X [SEP] [PAD]", [("PER", 1, 3)]),
    ],
)
def test_bare_marks_and_other_names_for_outside(tags, found):
    assert list(entities(tags.split(), tag_scheme(tags.split()))) == found


@pytest.mark.parametrize(
    "labels",
    [
        "NOUN VERB INTJ SYM X",
        "NN NNS -LRB- LS MD PRP$ UH",
        "N O S V L M A U E ^ ,",
        "A B E I S V RD",
        "n v b e i m s u l o",
        "N_NN V_VM RD_PUNC",
        "VB-I VB-P ADJ-S N-P N",
        "O U L",
        "O",
    ],
)
def test_parts_of_speech_and_the_like_mark_no_entities(labels):
    assert tag_scheme(labels.split()) == {}


def test_one_tag_by_itself():
    assert [parse_tag(tag) for tag in ("U-LOC", "creative-work_B", "O", "NOUN", "Bern")] == [
        ("S", "LOC"),
        ("B", "creative-work"),
        ("O", ""),
        None,
        None,
    ]
