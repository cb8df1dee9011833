import io
import json
import os
import pty
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch
import transformers

import bert_jax
from bert_jax import UserError
from bert_jax.inference.batching import _in_short_rows
from bert_jax.rows import chunks
from bert_jax.rows.packing import frame, numbered


@pytest.fixture(scope="module")
def masked_lm(stock_model):
    reference, folder = stock_model("BertForMaskedLM", max_position_embeddings=128)
    return bert_jax.load(folder, "float32"), reference, folder


def reference_states(reference, folder, texts):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text in texts:
        inputs = tokenizer(text, truncation=True, max_length=128, return_tensors="pt")
        with torch.no_grad():
            yield torch.cat(reference(**inputs, output_hidden_states=True).hidden_states).numpy()


@pytest.mark.parametrize(("layers", "taken"), [(1, [3]), (2, [2, 3]), ([0, -1], [0, 3]), (-2, [2])])
@pytest.mark.parametrize("pooling", ["cls", "mean", "max"])
def test_pooling_equals_that_of_each_text_alone(masked_lm, documents, pooling, layers, taken):
    model, reference, folder = masked_lm
    texts = ["", "A name", *documents[:6]]
    reduce = {"cls": lambda x: x[:, 0], "mean": lambda x: x.mean(1), "max": lambda x: x.max(1)}[
        pooling
    ]
    expected = [
        reduce(states[taken]).ravel() for states in reference_states(reference, folder, texts)
    ]
    np.testing.assert_allclose(model.embed(texts, pooling, layers), expected, atol=1e-4)


def test_a_stream_keeps_its_order_across_chunks_and_reports_cuts(
    masked_lm, documents, monkeypatch, capsys
):
    model, reference, folder = masked_lm
    texts = [text[: 20 * (number % 7) or None] for number, text in enumerate(documents * 3)]
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 150_000)
    vectors = model.embed(iter(texts))
    expected = [states[-1].mean(0) for states in reference_states(reference, folder, texts[::20])]
    np.testing.assert_allclose(vectors[::20], expected, atol=1e-4)
    assert "of 1,800 texts were cut to 128 tokens" in capsys.readouterr().err


def test_the_fast_default_stays_close_to_float32(masked_lm, documents):
    model, _, folder = masked_lm
    exact = model.embed(documents[:50], normalize=True)
    assert (bert_jax.load(folder).embed(documents[:50], normalize=True) * exact).sum(
        1
    ).min() > 0.999


def test_no_texts_and_one_string_have_the_natural_results(masked_lm):
    model = masked_lm[0]
    assert model.embed([]).shape == (0, 32) and model.hidden_states([]) == model.predict([]) == []
    assert model.embed("a text").shape == (32,) and model.fill_mask("no mask") == []
    with pytest.raises(UserError, match="Text 1 is None"):
        model.embed(["a", None])
    with pytest.raises(UserError, match=r"layers 0 \(the embeddings\) to 3"):
        model.embed("a", layers=5)


def test_fill_mask_equals_the_pipeline(masked_lm):
    model, _, folder = masked_lm
    text = "The [MASK] of an [MASK] is computed."
    theirs = transformers.pipeline("fill-mask", str(folder), device="cpu")(text, top_k=3)
    for ours, expected in zip(model.fill_mask(["", text], top_k=3)[1], theirs, strict=True):
        assert [item["id"] for item in ours] == [item["token"] for item in expected]
        assert [item["score"] for item in ours] == pytest.approx(
            [item["score"] for item in expected], rel=1e-3
        )


def test_a_mask_far_into_a_long_text_is_filled_from_its_surroundings(masked_lm, documents):
    ending = f" {documents[0]} {documents[1]} {documents[2]} The [MASK] is last."
    far, near = masked_lm[0].fill_mask([" ".join(documents[:40]) + ending, documents[50] + ending])
    assert [item["id"] for item in far[0]] == [item["id"] for item in near[0]]


def test_sentence_transformers_pooling_is_the_default_and_survives_export(hub, tmp_path):
    name, text = hub("sentence-transformers/all-MiniLM-L6-v2"), "word " * 200 + "other " * 200
    inputs = transformers.AutoTokenizer.from_pretrained(name)(
        text, truncation=True, max_length=256, return_tensors="pt"
    )
    mean = (
        transformers.AutoModel.from_pretrained(name)(**inputs).last_hidden_state[0].mean(0).detach()
    )
    bert_jax.load(name).save(tmp_path / "out")
    model = bert_jax.load(tmp_path / "out", "float32")
    np.testing.assert_allclose(model.embed(text), mean / mean.norm(), atol=1e-5)
    np.testing.assert_allclose(model.embed(text, "mean"), mean, atol=1e-4)


def test_an_encoder_without_a_head_cannot_predict(stock_model):
    with pytest.raises(UserError, match="no head"):
        bert_jax.load(stock_model("BertModel")[1]).predict("a")


@pytest.fixture(scope="module")
def classifier(stock_model):
    _, folder = stock_model("BertForSequenceClassification", num_hidden_layers=1, num_labels=3000)
    return bert_jax.load(folder, "float32")


def test_with_many_labels_the_first_result_comes_before_much_is_read(classifier):
    texts = iter(["a name"] * 5000)
    assert len(next(classifier.predictions(texts))["probabilities"]) == 3000
    assert len(list(texts)) > 4500


def test_evaluate_counts_cut_texts_and_checks_its_options(classifier, tmp_path, capsys):
    rows = [f"{'a name ' * length},LABEL_{length}" for length in (1, 2, 50, 60, 70)]
    (path := tmp_path / "a.csv").write_text("\n".join(["text,label", *rows]))
    assert classifier.evaluate(path, limit="5")["examples"] == 5
    assert "3 of 5 texts were cut to 64 tokens" in capsys.readouterr().err
    with pytest.raises(UserError, match="limit is -1"):
        classifier.evaluate(path, limit=-1)


def test_texts_that_the_vocabulary_lacks_are_refused(classifier, tmp_path):
    thai = ["สวัสดี ครับ", "อาหาร อร่อย มาก", "ขอบคุณ มาก ครับ"] * 3
    (path := tmp_path / "a.csv").write_text(
        "text,label\n" + "".join(f"{text},LABEL_1\n" for text in thai), encoding="utf-8"
    )
    for call, texts in [
        (classifier.embed, thai),
        (classifier.predict, thai),
        (classifier.evaluate, path),
    ]:
        with pytest.raises(UserError, match="50% of the tokens of these texts are unknown"):
            call(texts)


def test_one_unknown_text_among_many_is_named_and_stops_nothing(masked_lm, documents, capsys):
    model, emoji = masked_lm[0], "😀 " * 30
    assert len(model.embed([*documents[:30], emoji])) == 31
    assert re.search("1 of 31 texts are half or more unknown.*text 30", capsys.readouterr().err)
    for text in [*documents[:10], emoji]:
        model.embed(text)


def test_the_embed_command_writes_a_row_for_each_line(
    masked_lm, command, documents, tmp_path, monkeypatch
):
    model, _, folder = masked_lm
    texts = [*documents[:30], "", "last"]
    (tmp_path / "a.txt").write_text("\n".join(texts))
    monkeypatch.setattr(chunks, "CHUNK_CHARACTERS", 3000)
    arguments = "embed", folder, tmp_path / "a.txt", "--output", tmp_path / "x.npy"
    command(*arguments, "--layers", "0,2", "--precision", "float32")
    np.testing.assert_allclose(
        np.load(tmp_path / "x.npy"), model.embed(texts, layers=[0, 2]), atol=1e-5
    )
    with pytest.raises(SystemExit, match="already exists"):
        command(*arguments)


def test_predict_reads_a_pipe(masked_lm, command, monkeypatch):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(b"A [MASK] b\n\n[MASK] [MASK]\n"))
    )
    lines = command("predict", masked_lm[2], "--top_k", 2).out.splitlines()
    assert [list(map(len, json.loads(line)["masks"])) for line in lines] == [[2], [], [2, 2]]


def test_a_terminal_gets_each_answer_at_once_without_tensorflow(masked_lm):
    keyboard, terminal = pty.openpty()
    arguments = [sys.executable, "-X", "importtime", "-m", "bert_jax.predict", masked_lm[2]]
    with (
        (masked_lm[2] / "imports").open("w+") as imports,
        subprocess.Popen(
            arguments, stdin=terminal, stdout=subprocess.PIPE, stderr=imports
        ) as process,
    ):
        for count in (1, 2):
            os.write(keyboard, b"[MASK] " * count + b"\n")
            assert len(json.loads(process.stdout.readline())["masks"]) == count
        os.write(keyboard, b"\x04")
        assert process.wait() == 0
        imports.seek(0)
        assert "tensorflow.python" not in imports.read()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["MaskedLM", "SequenceClassification", "TokenClassification"])
@pytest.mark.parametrize("method", ["predict", "embed"])
def test_after_warming_up_no_length_of_text_compiles(stock_model, caplog, request, kind, method):
    model = bert_jax.load(stock_model(f"BertFor{kind}")[1])
    request.addfinalizer(lambda: jax.config.update("jax_log_compiles", False))
    jax.config.update("jax_log_compiles", True)  # Its context manager misses other threads.
    call = getattr(model.warm_up(method), method)
    assert "Compiling" in caplog.text
    caplog.clear()
    for words in range(55):
        call("[MASK]" + " a" * words)
    assert "Compiling" not in caplog.text


def test_few_long_texts_do_not_put_many_short_ones_in_long_rows(tokenizer):
    lengths = np.random.default_rng(0).geometric(1 / 70, 4000).clip(max=500)
    spans = np.stack([0 * lengths, lengths], axis=1)
    examples = numbered(frame(np.full(500, 9), spans, np.full_like(spans, -1), tokenizer))
    groups = list(_in_short_rows(examples))
    assert [rows.ids.shape[1] for rows in groups] == [512, 256, 128, 64]
    for rows in groups[:-1]:
        assert (rows.lengths.max(1) > rows.ids.shape[1] // 2).all() and rows.real.mean() > 0.9
    numbers = np.concatenate([rows.example_labels["number"][rows.lengths > 0] for rows in groups])
    assert sorted(numbers) == list(range(4000))


def test_a_word_in_context_is_the_mean_of_its_tokens_in_transformers(stock_model):
    import torch

    theirs, folder = stock_model("BertModel")
    model = bert_jax.load(folder, "float32")
    text = "A bankrupt Bank, and the bank."
    encoding = model.tokenizer.encode(text)
    states = theirs(torch.tensor([encoding.ids])).last_hidden_state[0].detach().numpy()
    for occurrence, start in ((0, 11), (1, 25)):
        own = [left < start + 4 and right > start for left, right in encoding.offsets]
        found = model.embed_word([text, "it " * 500 + text], "bank", occurrence)
        np.testing.assert_allclose(found[0], states[own].mean(0), atol=1e-4)
        assert np.abs(found[1]).max() > 0.1  # from a window, far past the model's length
    with pytest.raises(bert_jax.UserError, match="text 0 holds 'river' 0 times"):
        model.embed_word(text, "river")


@pytest.mark.parametrize("head", ["TokenClassification", "QuestionAnswering", "MaskedLM"])
def test_an_input_too_long_to_align_is_refused(stock_model, head):
    model = bert_jax.load(stock_model(f"BertFor{head}")[1])
    with pytest.raises(bert_jax.UserError, match="text 0: one input of over 20,000,000"):
        model.predict([("it " * 7_000_000, "a")])
