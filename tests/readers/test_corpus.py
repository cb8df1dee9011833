import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_jax.errors import UserError
from bert_jax.readers import layouts
from bert_jax.readers.corpus import open_corpus
from bert_jax.readers.layouts import LAYOUTS


@pytest.fixture
def corpus_of(tmp_path):
    def write_and_open(*texts, **options):
        for number, text in enumerate(texts):
            (tmp_path / f"{number}.txt").write_text(text, encoding="utf-8")
        return open_corpus(str(tmp_path), **options)

    return write_and_open


@pytest.mark.parametrize(
    ("name", "form", "count", "empty_rows"),
    [
        ("wikitext2/wiki.test.raw", "layout 'heading'", 60, 0),
        ("wikitext2/wiki.valid.raw", "layout 'heading'", 60, 0),
        ("bert_tfrecord/sample_text.txt", "layout 'blank'", 3, 0),
        ("klue/ynat_train_headlines.txt", "layout 'line'", 45_620, 0),
        ("ud_korean_gsd/gsd_train.txt", "layout 'line'", 4246, 0),
        ("nsmc/ratings_test.txt", "column 'document'", 49_997, 3),
        ("goemotions/dev.tsv", "column '0'", 5426, 0),
    ],
)
def test_public_corpora_are_read_as_they_lie(shared_data, name, form, count, empty_rows):
    corpus = open_corpus(str(shared_data / name))
    assert corpus.describe().endswith(f"({form})")
    for _ in range(2):
        assert (len(list(corpus.documents())), corpus.left_out.counts.total()) == (
            count,
            empty_rows,
        )


@pytest.mark.parametrize(
    ("layout", "documents"),
    [
        ("line", ["= A =", "one", "= = B = =", "= C =", "two"]),
        ("blank", ["= A =\none", "= = B = =", "= C =\ntwo"]),
        ("heading", ["= A =\none\n= = B = =", "= C =\ntwo"]),
        ("file", ["= A =\none\n= = B = =\n= C =\ntwo"]),
    ],
)
def test_a_layout_splits_each_file_by_itself(corpus_of, layout, documents):
    text = " = A = \none\n \n = = B = = \n\n\n = C = \n two"
    assert list(corpus_of(text, text, layout=layout).documents()) == documents * 2


def test_stray_blank_lines_leave_a_document_a_line(corpus_of):
    corpus = corpus_of("A short text.\n" * 10 + "\n" + "One more text.\n" * 10 + "\n\n")
    assert len(list(corpus.documents())) == 20


def test_labels_stay_out_of_a_mix_of_tables_and_text(corpus_of):
    corpus = corpus_of("정말 좋은 영화␞1\n␞0\n너무 지루했다␞0\n", "Plain text.\n", "text\nAlone\n")
    assert list(corpus.documents()) == ["정말 좋은 영화", "너무 지루했다", "Plain text.", "Alone"]
    assert re.findall(r"\((.*?)\)", corpus.describe()) == [
        "column '0'",
        "layout 'line'",
        "column 'text'",
    ]


def test_an_ambiguous_text_column_must_be_chosen(corpus_of):
    table = "id\task\treply\n1\tHow are you\tVery well\n2\tWhat is new\tNot much\n"
    with pytest.raises(UserError, match=r"columns: ask, reply\. .*data\.text or --text"):
        corpus_of(table)
    assert list(corpus_of(table, text="Reply").documents()) == ["Very well", "Not much"]


@pytest.mark.parametrize("text", ["", " \n\n", "id,text\n", "id,text\n1,\n", "[]"])
def test_an_empty_corpus_is_refused(corpus_of, text):
    with pytest.raises(UserError, match="no text"):
        corpus_of(text)


def test_an_unknown_layout_lists_the_known_ones(corpus_of):
    with pytest.raises(UserError, match="line, blank, heading, doc, file"):
        corpus_of("Text.", layout="lines")


@given(st.lists(st.text("ab= ", max_size=40)), st.sampled_from(LAYOUTS))
def test_long_documents_come_in_parts_with_nothing_dropped(lines, layout):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layouts, "MAX_DOCUMENT_LENGTH", 10)
        parts = list(layouts.split_documents(lines, layout))
    assert all(len(part) <= 10 for part in parts)
    assert all(line and line == line.strip() for part in parts for line in part.split("\n"))
    assert "".join("".join(parts).split()) == "".join("".join(lines).split())


def test_a_huge_line_is_cut_between_words(corpus_of):
    parts = list(corpus_of("sixsix " * 300_000).documents())
    assert [len(part.split()) for part in parts] == [142_857, 142_857, 14_286]
