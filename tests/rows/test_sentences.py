import pytest
from hypothesis import given
from hypothesis import strategies as st

from bert_jax.rows.sentences import split_sentences


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Kim paid $3.50 to J. R. Smith in the U.S. Navy.", "Why?!", "Nobody knows."],
        ['She said, "Go home."', '"Why?" he asked.', "(It was late.)", "They left."],
        ["It is 3 @.@ 5 m long .", '" Too long . "', "he left .", '" Wait , " I said .'],
        ["He paused . . . and went on ."],
        ["1. 비가 왔다.", "2024. 1. 15. 기준으로 3.5도였다.", '"춥다." 라고 말했다.', "정말요?"],
        ["와.. 이건 좀... 별로네요.그래도 끝까지 봄 ㅋㅋ"],
    ],
)
def test_sentences_end_where_a_reader_ends_them(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_cjk_full_stops_and_line_ends_need_no_space():
    assert split_sentences("雨だ。「本当？」题目\n\n下一行") == [
        "雨だ。",
        "「本当？」",
        "题目",
        "下一行",
    ]


@given(st.text() | st.text('aA다1 .!?。")\n'))
def test_only_whitespace_is_dropped(document):
    sentences = split_sentences(document)
    assert all(sentence and sentence == sentence.strip() for sentence in sentences)
    assert "".join("".join(sentences).split()) == "".join(document.split())
