import dataclasses
import io
import json

import jax
import numpy as np
import pytest

from bert_jax.fitting.architecture import starting_point
from bert_jax.fitting.dataset import Preparation, Prepared
from bert_jax.presets import load_settings
from bert_jax.rows.handover import dataset_from_bytes, dataset_to_bytes


def record(task, number):
    text = f"안나 wrote review {number}"
    answers = {"text": ["review"], "answer_start": [9]}
    return {
        "classify": {"text": text, "label": "ab"[number % 2]},
        "regress": {"text": text, "label": number / 7},
        "tag": {"tokens": text.split(), "tags": ["B-PER", "O", "O", "O"]},
        "span": {"question": f"What is {number}?", "context": text, "answers": answers},
        "generate": {"source": text, "target": f"review {number}"},
    }[task]


@pytest.mark.parametrize("task", ["classify", "regress", "tag", "span", "generate"])
def test_a_dataset_arrives_as_it_was_sent(task, tmp_path):
    lines = [json.dumps(record(task, number)) for number in range(60)]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    settings = load_settings(f"{task}:tiny", {"data.train": tmp_path / "a.jsonl"})
    head, sent = Preparation(settings, *starting_point(settings)).in_memory()
    arrived = dataset_from_bytes(dataset_to_bytes(sent))

    assert arrived.tokenizer.fingerprint == sent.tokenizer.fingerprint
    assert dataclasses.replace(Prepared.stored(arrived).head, tokenizer=sent.tokenizer) == head
    assert list(arrived.splits) == list(sent.splits) == ["train", "eval"]
    assert sent.splits["eval"].inputs
    for ours, theirs in zip(sent.splits.values(), arrived.splits.values(), strict=True):
        for field in ("sizes", "row_length", "slots", "audit", "inputs"):
            assert getattr(theirs, field) == getattr(ours, field)
        arrays = [(shards.token_counts, shards.read(0)) for shards in (ours, theirs)]
        jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), *arrays)


def test_nothing_that_arrives_is_unpickled():
    np.savez(archive := io.BytesIO(), header=np.array([{}], object))
    with pytest.raises(ValueError, match="pickle"):
        dataset_from_bytes(archive.getvalue())
