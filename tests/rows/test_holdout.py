import tracemalloc

import pytest

from bert_jax.errors import UserError
from bert_jax.readers.corpus import open_corpus
from bert_jax.rows import holdout
from bert_jax.rows.holdout import SplitCorpus
from bert_jax.rows.sampling import sample


def split(path, tokenizer, seed=0, limit=None):
    train, held_out = SplitCorpus(open_corpus(str(path)), limit, seed, True).split(tokenizer)
    return list(train), held_out


def test_whole_documents_are_held_out_with_all_their_copies(documents, tokenizer, tmp_path):
    (tmp_path / "a.txt").write_text("\n".join(documents + documents[:300]))
    train, held_out = split(tmp_path / "a.txt", tokenizer)
    assert not set(train) & set(held_out)
    assert set(train) | set(held_out) == set(documents)
    assert len("".join(held_out)) / len("".join(train)) == pytest.approx(0.05, abs=0.015)
    assert held_out == split(tmp_path / "a.txt", tokenizer)[1]
    assert held_out != split(tmp_path / "a.txt", tokenizer, seed=1)[1]


def test_held_out_data_is_capped_in_tokens(corpus_file, tokenizer, monkeypatch):
    monkeypatch.setattr(holdout, "HELD_OUT_TOKENS", 1000)
    assert 700 < len(tokenizer.encode_ids(split(corpus_file, tokenizer)[1])[0]) <= 1000


def test_the_vocabulary_is_not_learned_from_held_out_text(corpus_file, tokenizer):
    corpus = SplitCorpus(open_corpus(str(corpus_file)), None, 0, True)
    assert set(corpus.vocabulary_sample) == set(corpus.split(tokenizer)[0])


def test_a_limit_samples_from_the_whole_corpus(corpus_file, documents, tokenizer):
    train, held_out = split(corpus_file, tokenizer, limit=100)
    places = [documents.index(document) for document in train + held_out]
    assert len(set(places)) == 100 and min(places) < 50 and max(places) > 550


def test_one_document_cannot_be_split(tmp_path, tokenizer):
    (tmp_path / "a.txt").write_text("Just this one.")
    with pytest.raises(UserError, match=r"one document.*data\.eval"):
        split(tmp_path / "a.txt", tokenizer)


def test_sampling_streams_in_flat_memory():
    tracemalloc.start()
    kept = sample((f"{number:1000}" for number in range(30_000)), "salt", characters=100_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(kept) == 100 and peak < 500_000


def test_the_split_is_the_same_with_a_given_vocabulary(corpus_file, tokenizer):
    corpora = (SplitCorpus(open_corpus(str(corpus_file)), None, 0, True, x) for x in (True, False))
    (train, held), (same_train, same_held) = (corpus.split(tokenizer) for corpus in corpora)
    assert (list(train), held) == (list(same_train), same_held)
