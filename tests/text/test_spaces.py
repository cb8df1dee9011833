import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bert_jax.text.spaces import Unspaced

TRICKY = st.sampled_from([*" \t\n\r\u0301\u200d\ud800\xa0👍🏽🇰ㅋ1.", "한", "www.a"])
TEXTS = st.lists(st.lists(TRICKY | st.characters(), max_size=30).map("".join), max_size=4)


@settings(max_examples=300)
@given(TEXTS, st.booleans(), st.integers(0, 9))
def test_only_spaces_ever_change(texts, keep, seed):
    unspaced = Unspaced(texts)
    assert unspaced.lengths.sum() == len(unspaced.characters)
    begins = np.random.default_rng(seed).random(len(unspaced.characters)) < 0.5
    spaced = unspaced.spaced(begins, keep)
    assert [text.replace(" ", "") for text in spaced] == [text.replace(" ", "") for text in texts]
    assert unspaced.spaced(begins & False, keep=True) == texts


def test_the_true_starts_restore_a_text():
    texts = ["아버지가 방에 들어가신다", "", "a\tb c"]
    begins = Unspaced(texts).starts_word
    assert Unspaced([text.replace(" ", "") for text in texts]).spaced(begins) == texts


@pytest.mark.parametrize(
    ("text", "everywhere"),
    [
        (unicodedata.normalize("NFD", "한글é"), unicodedata.normalize("NFD", "한 글 é")),
        ("👨‍👩‍👧👍🏽🇰🇷🇯🇵", "👨‍👩‍👧 👍🏽 🇰🇷 🇯🇵"),
        ("값1,234.5원", "값 1,234.5 원"),
        ("곳https://a.kr/b?c=1에", "곳 https://a.kr/b?c=1 에"),
    ],
)
def test_combining_sequences_numbers_and_urls_are_never_split(text, everywhere):
    unspaced = Unspaced([text])
    assert unspaced.spaced(np.ones(len(unspaced.characters), bool)) == [everywhere]


def test_numbers_and_urls_are_not_run_together():
    unspaced = Unspaced(["방 1 2 3 개 www.a.kr is 있 다"])
    nowhere = np.zeros(len(unspaced.characters), bool)
    assert unspaced.spaced(nowhere) == ["방1 2 3개www.a.kr is있다"]
