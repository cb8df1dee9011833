import jax
import numpy as np
import pytest

from bert_jax.model.noise import RowKeys
from bert_jax.rows.masking import mask_tokens
from bert_jax.rows.pairs import RowMaker
from bert_jax.text.learn import learn_tokenizer


def masked(batch, tokenizer, step=0, rate=0.15, whole_word=False):
    """The ids after masking, and which tokens were chosen."""
    keys = RowKeys.create(0, step, np.arange(batch.rows))
    mask = jax.jit(lambda batch: mask_tokens(batch, keys, tokenizer, rate, whole_word))
    result = jax.device_get(mask(batch))
    rows = np.nonzero(result.used)[0]
    chosen = np.zeros(batch.ids.shape, bool)
    chosen[rows, result.positions[result.used]] = True
    assert (result.targets[result.used] == batch.ids[rows, result.positions[result.used]]).all()
    return result.batch.ids, chosen


@pytest.fixture(scope="module")
def batch(tokenizer, documents):
    rows = RowMaker(tokenizer, "nsp", 64, 0)(0, documents * 3).rows
    return rows.padded(rows.rows + 2)


@pytest.mark.parametrize("whole_word", [False, True])
@pytest.mark.parametrize("rate", [0.15, 0.4])
def test_the_rate_and_the_80_10_10_rule_hold(batch, tokenizer, rate, whole_word):
    ids, chosen = masked(batch, tokenizer, rate=rate, whole_word=whole_word)
    text = ~np.isin(batch.ids, tokenizer.special_ids)
    assert not chosen[~text].any()
    assert (ids == batch.ids)[~chosen].all()
    assert chosen.sum() / text.sum() == pytest.approx(rate, abs=0.004)
    assert (ids[chosen] == tokenizer.mask_id).mean() == pytest.approx(0.8, abs=0.012)
    assert (ids == batch.ids)[chosen].mean() == pytest.approx(0.1, abs=0.01)
    assert set(ids[chosen]) & set(tokenizer.special_ids) == {tokenizer.mask_id}


def test_masks_are_fresh_in_each_step_and_repeat_for_the_same_step(batch, tokenizer):
    first, again, second = (masked(batch, tokenizer, step)[1] for step in (0, 0, 1))
    assert (first == again).all()
    assert second[first].mean() == pytest.approx(0.15, abs=0.015)


@pytest.mark.parametrize("kind", ["bpe", "wordpiece"])
def test_whole_words_are_chosen_together_in_any_vocabulary(documents, kind):
    tokenizer = learn_tokenizer(documents, 400, kind)
    words = [word for word in " ".join(documents).split() if word.isalpha()]
    texts = [" ".join(words[start : start + 9]) for start in range(0, 3000, 9)]
    batch = RowMaker(tokenizer, "none", 64, 0)(0, texts).rows
    _, chosen = masked(batch, tokenizer, whole_word=True)
    tokens = np.vectorize(tokenizer.id_to_token)(batch.ids)
    inner = (
        np.char.startswith(tokens, "##") if kind == "wordpiece" else np.char.find(tokens, "▁") < 0
    )
    inner &= ~np.isin(batch.ids, tokenizer.special_ids) & (batch.positions > 1)
    assert chosen[inner].sum() > 100
    assert (chosen == np.roll(chosen, 1, axis=1))[inner].all()


def test_even_one_token_gives_something_to_learn(tokenizer):
    batch = RowMaker(tokenizer, "none", 16, 0)(0, ["the"]).rows
    assert masked(batch, tokenizer)[1].sum() == 1
