import json
import pickle
import unicodedata

import numpy as np
import pytest
from transformers import AutoTokenizer

from bert_jax.text.importers import load_tokenizer
from bert_jax.text.learn import learn_tokenizer

SPELLED_SPECIALS = "a [SEP] b[MASK] [CLS][PAD] <pad> ［MASK］"


@pytest.mark.parametrize("model_type", ["bert", "albert"])
def test_transformers_gives_our_ids_after_export(tokenizer, real_lines, tmp_path, model_type):
    tokenizer.save(tmp_path, max_length=4096)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    reference = AutoTokenizer.from_pretrained(tmp_path)
    assert reference.pad_token_id == tokenizer.pad_id
    assert reference.mask_token_id == tokenizer.mask_id
    assert (len(reference), reference.model_max_length) == (tokenizer.vocab_size, 4096)
    for text, pair in zip(real_lines[-100:], [None, *real_lines[:99]], strict=True):
        ours, theirs = tokenizer.encode(text, pair), reference(text, pair)
        assert (ours.ids, ours.type_ids) == (theirs["input_ids"], theirs["token_type_ids"])


def test_a_pair_is_framed_and_has_two_segments(tokenizer):
    first, second = (encoding.ids for encoding in tokenizer.encode_batch(["one day", "a film"]))
    pair = tokenizer.encode("one day", "a film")
    assert pair.ids == [tokenizer.cls_id, *first, tokenizer.sep_id, *second, tokenizer.sep_id]
    assert pair.type_ids == [0] * (len(first) + 2) + [1] * (len(second) + 1)


def test_saving_and_pickling_change_nothing(tokenizer, real_lines, tmp_path):
    texts = [*real_lines[-100:], SPELLED_SPECIALS]
    tokenizer.save(tmp_path)
    for copy in (load_tokenizer(tmp_path), pickle.loads(pickle.dumps(tokenizer))):
        assert (copy.fingerprint, copy.describe()) == (tokenizer.fingerprint, tokenizer.describe())
        np.testing.assert_equal(copy.encode_ids(texts), tokenizer.encode_ids(texts))


def test_flat_ids_are_those_of_each_text(tokenizer, real_lines):
    texts = ["", *real_lines[:50], " "]
    ids, lengths = tokenizer.encode_ids(texts)
    assert ids.dtype == np.int32
    parts = [part.tolist() for part in np.split(ids, lengths.cumsum()[:-1])]
    assert parts == [tokenizer.encode(text).ids[1:-1] for text in texts]
    assert [len(array) for array in tokenizer.encode_ids([])] == [0, 0]


def test_text_that_spells_a_special_token_stays_text(tokenizer):
    reserved = set(tokenizer.special_ids) - {tokenizer.unk_id}
    assert not reserved & set(tokenizer.encode(SPELLED_SPECIALS).ids[1:-1])
    assert not reserved & set(tokenizer.encode_ids([SPELLED_SPECIALS])[0])


def test_only_the_mask_is_a_placeholder(tokenizer):
    ids = tokenizer.encode("a [SEP] [MASK] [CLS]", placeholders=True).ids[1:-1]
    assert [i for i in ids if i in tokenizer.special_ids and i != tokenizer.unk_id] == [
        tokenizer.mask_id
    ]


def test_a_placeholder_leaves_its_neighbours_as_they_were(tokenizer):
    text = " [MASK]  of\t[MASK] [MASK]. "
    encoding = tokenizer.encode_batch([text], placeholders=True)[0]
    of = tokenizer.encode_batch(["of"])[0].tokens
    assert encoding.tokens == ["[MASK]", *of, "[MASK]", "[MASK]", "."]
    assert text[slice(*encoding.offsets[-2])] == "[MASK]"


def test_offsets_point_into_the_original_text(tokenizer):
    words = ["ㅋㅋ", "ﬁne", unicodedata.normalize("NFD", "école"), "İstanbul", "영화", "Good"]
    text = "  " + " \t".join(words)
    encoding = tokenizer.encode_batch([text])[0]
    assert [text[slice(*encoding.word_to_chars(i))] for i in range(len(words))] == words


def test_word_starts_mark_the_first_piece_of_each_word(tokenizer):
    encoding = tokenizer.encode_batch(["unbelievably overcomplicated 영화였습니다 films"])[0]
    expected = np.diff(encoding.word_ids, prepend=-1) > 0
    assert not expected.all()
    assert tokenizer.word_starts.shape == (tokenizer.vocab_size,)
    np.testing.assert_array_equal(tokenizer.word_starts[encoding.ids], expected)


def test_decoding_restores_the_text(tokenizer):
    ids = tokenizer.encode("an unbelievable [MASK] film", placeholders=True).ids
    assert tokenizer.decode(np.array([*ids, tokenizer.pad_id])).endswith("[MASK] film")
    assert tokenizer.decode(tokenizer.encode("an unbelievable film").ids) == "an unbelievable film"


def test_the_fingerprint_follows_vocabulary_and_case():
    fingerprints = {
        learn_tokenizer([text], 20, lowercase=lowercase).fingerprint
        for text in ("ab ab", "cd cd")
        for lowercase in (False, True)
    }
    assert len(fingerprints) == 4


def test_the_fingerprint_is_the_same_in_every_release(shared_data):
    assert load_tokenizer(shared_data / "kobert").fingerprint == "920cca3dea95faba"


def test_a_very_long_text_has_the_ids_of_its_sentences(tokenizer, documents):
    sentence, count = documents[0], 1_500_000 // len(documents[0])
    ids, lengths = tokenizer.encode_ids(["", " ".join([sentence] * count), sentence])
    once = tokenizer.encode(sentence).ids[1:-1]
    assert lengths.tolist() == [0, count * len(once), len(once)]
    assert ids.tolist() == once * (count + 1)
