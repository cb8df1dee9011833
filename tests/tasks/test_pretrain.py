"""The pretraining model beside transformers, which sees each example alone."""

import dataclasses
from functools import partial

import jax
import numpy as np
import pytest
import torch
import transformers

from bert_jax.devices.kernels import choose_kernels
from bert_jax.devices.kinds import Devices
from bert_jax.interop.names import to_torch
from bert_jax.model.bert import Bert, run
from bert_jax.model.layers import Kernels
from bert_jax.model.noise import RowKeys
from bert_jax.rows.masking import mask_tokens
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.loading import load_bundle
from bert_jax.tasks.pretrain import PretrainObjective, PretrainReader
from bert_jax.training.step import gradients

KEYS = RowKeys.create(0, 0, np.arange(8))


@pytest.fixture(scope="module")
def bundle(toy_run):
    """With weights large enough for every part to matter, and no dropout."""
    bundle, random = load_bundle(toy_run), np.random.default_rng(0)
    params = jax.tree.map(lambda x: x + 0.1 * random.standard_normal(x.shape, "f"), bundle.params)
    return Bundle(
        dataclasses.replace(bundle.config, hidden_dropout_prob=0),
        bundle.head,
        jax.device_put(params),
    )


@pytest.fixture(scope="module")
def reference(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("export") / "model"
    bundle.save(folder)
    return transformers.BertForPreTraining.from_pretrained(folder)


@pytest.fixture(scope="module")
def batch(bundle, documents):
    texts = ["It is. So be it.", "A name. An object.", "Only one."] * 6 + documents[:20]
    rows = next(iter(PretrainReader(bundle.head).rows(texts))).rows
    crowded = np.argsort(-(rows.lengths > 0).sum(1), kind="stable")
    return rows.take(crowded[:7]).padded(8)


def alone(batch, **per_token):
    """Each example in a row of its own, as transformers' inputs."""
    places = np.argwhere(batch.lengths)
    inside = [(row, batch.sequence_ids[row] == slot + 1) for row, slot in places]
    per_token |= {"token_type_ids": batch.type_ids, "attention_mask": np.ones_like(batch.ids)}
    return {
        name: torch.nn.utils.rnn.pad_sequence(
            [torch.tensor(np.asarray(values)[where]).long() for where in inside],
            batch_first=True,
            padding_value=-100 if name == "labels" else 0,
        )
        for name, values in per_token.items()
    }


def test_transformers_loads_the_saved_model_whole(toy_run, documents):
    folder = toy_run / "model"
    _, report = transformers.BertForPreTraining.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    theirs = transformers.AutoTokenizer.from_pretrained(folder)(documents[0], documents[1])
    ours = load_bundle(folder).head.tokenizer.encode(documents[0], documents[1])
    assert (theirs["input_ids"], theirs["token_type_ids"]) == (ours.ids, ours.type_ids)


def test_packed_logits_equal_those_of_each_example_alone(bundle, reference, batch):
    def logits(bert, batch):
        states = bert.encoder(batch)[-1]
        first = states[np.arange(batch.rows)[:, None], batch.starts]
        sentences = bert.next_sentence(bert.pooler(first), 2)
        return bert.masked_lm.logits(states, bert.token_table), sentences

    bert = Bert(bundle.config, Kernels())
    tokens, sentences = jax.jit(lambda batch: run(bert, bundle.params, logits, batch))(batch)
    inputs = alone(batch, input_ids=batch.ids)
    with torch.no_grad():
        expected = reference(**inputs)
    assert (batch.lengths > 0).sum(1).max() > 1
    real = expected.prediction_logits[inputs["attention_mask"] > 0]
    np.testing.assert_allclose(tokens[batch.sequence_ids > 0], real, atol=1e-4)
    np.testing.assert_allclose(
        sentences[batch.lengths > 0], expected.seq_relationship_logits, atol=1e-4
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("bfloat16", 3e-2)])
def test_loss_and_gradients_equal_transformers(bundle, reference, batch, precision, tolerance):
    bert = Bert(bundle.config, choose_kernels(bundle.config, Devices.here(), precision))
    grads, losses = jax.jit(partial(gradients, PretrainObjective(bundle.head), bert))(
        bundle.params, batch, KEYS
    )

    masked = jax.device_get(mask_tokens(batch, KEYS.fold(0), bundle.head.tokenizer, 0.15, False))
    labels = np.full(batch.ids.shape, -100)
    labels[np.nonzero(masked.used)[0], masked.positions[masked.used]] = masked.targets[masked.used]
    sentences = batch.example_labels["next_sentence"][batch.lengths > 0].astype(int)
    assert set(sentences) == {-1, 0, 1}
    reference.zero_grad()
    loss = reference(
        **alone(batch, input_ids=masked.batch.ids, labels=labels),
        next_sentence_label=torch.tensor(np.where(sentences < 0, -100, sentences)),
    ).loss
    loss.backward()

    ours = sum(total / weight for total, weight in losses.values())
    assert ours == pytest.approx(loss.item(), rel=tolerance)
    expected = {name: value.grad.numpy() for name, value in reference.named_parameters()}
    largest = max(np.abs(grad).max() for grad in expected.values())
    assert to_torch(grads, bundle.config).keys() == expected.keys()
    for name, grad in to_torch(grads, bundle.config).items():
        np.testing.assert_allclose(grad, expected[name], atol=tolerance * largest, err_msg=name)


def test_dropout_is_on_in_training_and_off_in_evaluation(bundle, batch):
    def loss(rate, training):
        config = dataclasses.replace(bundle.config, hidden_dropout_prob=rate)
        forward = partial(PretrainObjective(bundle.head).forward, training=training)
        outcome = jax.jit(
            lambda: run(Bert(config, Kernels()), bundle.params, forward, batch, KEYS)
        )()
        return float(outcome.losses["masked_lm_loss"].total)

    assert loss(0.5, False) == loss(0, False) != loss(0.5, True)
