import unicodedata

import pytest
from sentencepiece import SentencePieceProcessor

from bert_jax.errors import UserError
from bert_jax.text.importers import load_tokenizer
from bert_jax.text.learn import KINDS, learn_tokenizer

each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.mark.parametrize("kind", ["bpe", "unigram", "char"])
def test_ids_are_those_of_sentencepiece(kind, learned, real_lines, tmp_path):
    learned(kind).save(tmp_path)
    oracle = SentencePieceProcessor(str(tmp_path / "spiece.model"))
    lines = [" ".join(unicodedata.normalize("NFC", line).split()) for line in real_lines[:4000]]
    for encoding, expected in zip(
        learned(kind).encode_batch(lines), oracle.encode(lines), strict=True
    ):
        if kind == "unigram":  # "..." as ".. ." or ". ..": equal scores, and rounding decides.
            assert sorted(encoding.ids) == sorted(expected)
        else:
            assert encoding.ids == expected


@each_kind
def test_the_same_text_gives_the_same_vocabulary(kind, learned, real_lines):
    assert learn_tokenizer(real_lines[:2000], 4000, kind).fingerprint == learned(kind).fingerprint


@each_kind
def test_special_tokens_come_first(kind, learned):
    tokens = [learned(kind).id_to_token(i) for i in learned(kind).special_ids]
    assert tokens == ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    assert learned(kind).special_ids == (0, 1, 2, 3, 4)


@each_kind
def test_every_character_is_covered(kind, learned, real_lines):
    assert learned(kind).unk_id not in learned(kind).encode_ids(real_lines[:2000])[0]


@each_kind
def test_lower_casing_keeps_hangul_and_accents(kind):
    text = "한국어 ㅋㅋ CAFÉ ΟΔΟΣ"
    tokenizer = learn_tokenizer([unicodedata.normalize("NFD", text)], 100, kind, lowercase=True)
    assert tokenizer.lowercase
    for form in ("NFC", "NFD"):
        ids = tokenizer.encode(unicodedata.normalize(form, text)).ids
        assert tokenizer.decode(ids) == "한국어 ㅋㅋ café οδοσ"


@each_kind
@pytest.mark.parametrize(
    "line", ["가나 다 " * 1000 + "끝", "ab" * 40_000 + " 끝", "▅ 끝", "[MASK] 끝"], ids=range(4)
)
def test_long_and_odd_lines_count(kind, line):
    tokenizer = learn_tokenizer(["short", line], 100, kind)
    assert tokenizer.unk_id not in tokenizer.encode("끝").ids


@pytest.mark.parametrize("kind", ["bpe", "unigram", "wordpiece"])
def test_a_small_corpus_gets_the_largest_vocabulary_that_fits(kind, capfd):
    tokenizer = learn_tokenizer(["the cat sat on the mat"], kind=kind)
    message = f"The text is too small for 32,000 pieces; learned {tokenizer.vocab_size}.\n"
    assert capfd.readouterr() == ("", message)


@pytest.mark.parametrize(
    ("kind", "minimum"), [("bpe", 9), ("unigram", 9), ("char", 9), ("wordpiece", 10)]
)
def test_a_size_below_the_alphabet_names_the_minimum(kind, minimum):
    with pytest.raises(UserError, match=f"at least {minimum}"):
        learn_tokenizer(["abc abc"], minimum - 1, kind)
    tokenizer = learn_tokenizer(["abc abc"], minimum, kind)
    assert tokenizer.vocab_size == minimum
    assert tokenizer.unk_id not in tokenizer.encode("abc").ids


def test_no_text_and_unknown_kinds_are_refused():
    with pytest.raises(UserError, match="no text"):
        learn_tokenizer(["", " \t"])
    with pytest.raises(UserError, match="bpe, unigram"):
        learn_tokenizer(["text"], kind="words")


@pytest.mark.parametrize("name", ["vocab.txt", "spiece.model", "tokenizer.json"])
def test_any_saved_file_loads_the_whole_tokenizer(name, tmp_path):
    tokenizer = learn_tokenizer(["The cat sat on the mat"], 20, lowercase=True)
    tokenizer.save(tmp_path)
    loaded = load_tokenizer(tmp_path / name)
    assert loaded.fingerprint == tokenizer.fingerprint
    assert loaded.describe() == "BPE, 20 pieces, uncased"
