"""Truncation, windows, folds and repacking."""

import numpy as np
import pytest
import tokenizers
import transformers
from hypothesis import example, given
from hypothesis import strategies as st

from bert_jax.batch import Examples, Outputs
from bert_jax.errors import UserError
from bert_jax.readers.inputs import Input
from bert_jax.rows.folds import held_out
from bert_jax.rows.packing import numbered, pack, redeal, unpack
from bert_jax.rows.truncation import encode_inputs
from bert_jax.rows.windows import windows


@pytest.fixture(scope="module")
def reference(tokenizer, tmp_path_factory):
    tokenizer.save(folder := tmp_path_factory.mktemp("tokenizer"))
    return transformers.AutoTokenizer.from_pretrained(folder)


@pytest.mark.skipif(tokenizers.__version__ == "0.23.2", reason="it splits an odd length otherwise")
@example(60, 40, 8)
@given(st.integers(1, 150), st.none() | st.integers(1, 150), st.integers(8, 40))
def test_truncation_equals_transformers(tokenizer, reference, documents, first, second, length):
    text, pair = documents[0][:first], second and documents[1][:second]
    examples, cut = encode_inputs([Input(text, pair)], tokenizer, length)
    expected = reference(text, pair, truncation=True, max_length=length)
    assert examples.ids.tolist() == expected["input_ids"]
    assert examples.first_lengths[0] == expected["token_type_ids"].count(0)
    assert cut == (len(reference(text, pair)["input_ids"]) > length)


@pytest.mark.parametrize(("keep", "head", "tail"), [("tail", 0, 8), ("both", 2, 6)])
def test_a_long_text_can_keep_its_end(tokenizer, documents, keep, head, tail):
    ids = tokenizer.encode(documents[0]).ids
    examples, _ = encode_inputs([Input(documents[0])], tokenizer, 10, keep)
    assert examples.ids.tolist() == ids[: head + 1] + ids[-tail - 1 :]


@given(st.lists(st.integers(0, 90), min_size=1, max_size=9), st.integers(2, 30))
def test_windows_fit_and_their_cores_tile_every_sequence(lengths, room):
    ends = np.cumsum(lengths)
    owners, spans, cores = windows(np.array(lengths), room, 0.25)
    assert set(owners) == set(range(len(lengths))) and np.diff(spans).max() <= room
    assert [token for a, b in cores for token in range(a, b)] == list(range(ends[-1]))
    bounds = np.stack([(ends - lengths)[owners], spans[:, 0], *cores.T, spans[:, 1], ends[owners]])
    assert (np.diff(bounds, axis=0) >= 0).all()


@given(st.lists(st.integers(2, 6), min_size=1, max_size=60))
def test_repacking_keeps_each_example_whole(lengths):
    lengths = np.array(lengths)
    ids = np.arange(lengths.sum())
    rows = pack(
        numbered(Examples(ids, lengths, np.arange(len(lengths)) % 2, {"copy": ids}, {})), 16
    )
    dealt = redeal(rows, np.random.default_rng(0))
    outputs = Outputs({"ids": dealt.ids} | dealt.token_labels, {"first": dealt.first_lengths})
    per_token, per_example = unpack([(dealt, outputs)])
    assert per_token["ids"].tolist() == per_token["copy"].tolist() == ids.tolist()
    assert per_example["first"].tolist() == [number % 2 for number in range(len(lengths))]
    assert len(lengths) < 20 or (dealt.ids != rows.ids).any()


def test_held_out_inputs_are_stratified_and_groups_stay_together():
    groups = np.arange(3000) // 2
    strata = np.where(groups == 7, 2, groups % 15 == 0)
    held = held_out(groups.tolist(), strata, None)
    assert (held[::2] == held[1::2]).all()
    assert [held[strata == value].mean() for value in range(3)] == pytest.approx(
        [0.1, 0.1, 0], abs=0.005
    )


def test_folds_partition_the_inputs():
    folds = [held_out(range(103), [0] * 103, f"{index}/5") for index in range(1, 6)]
    assert (np.sum(folds, axis=0) == 1).all() and {fold.sum() for fold in folds} == {20, 21}
    with pytest.raises(UserError, match="1/5 to 5/5"):
        held_out(range(103), [0] * 103, "0/5")


@pytest.mark.parametrize("keep", ["head", "tail", "both"])
def test_a_huge_text_keeps_the_tokens_of_a_merely_long_one(tokenizer, documents, keep):
    huge, long = (Input(f"{documents[0]} {'it ' * n}{documents[1]}") for n in (10**6, 100))
    examples, cut = encode_inputs([huge, long], tokenizer, 64, keep)
    assert cut.all() and examples.ids[:64].tolist() == examples.ids[64:].tolist()
