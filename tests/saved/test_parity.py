"""Exports and imports give the same results here, in transformers and in sentence-transformers."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer

import bert_jax
from bert_jax import UserError
from bert_jax.interop.word2vec import read_vectors, write_vectors
from bert_jax.model.config import ModelConfig
from bert_jax.model.initial import random_params
from bert_jax.readers.inputs import Input
from bert_jax.rows.truncation import encode_inputs
from bert_jax.saved.bundle import Bundle
from bert_jax.saved.loading import load_bundle
from bert_jax.tasks import TASKS
from bert_jax.tasks.labels.classes import Classes

PAIR = {"text": "a", "text_pair": "b"}
LABELS = {"classes": Classes(("ham", "spam", "eggs"))}


@pytest.fixture(scope="module")
def long_texts(documents):
    return " ".join(documents[:9]), "A [SEP] in The " + " ".join(documents[20:26])


@pytest.fixture
def exported(tokenizer, tmp_path):
    """The folder of a run's model, with random weights."""

    def make(task, tokenizer=tokenizer, **fields):
        head = TASKS[task].head(tokenizer, 24, **fields)
        sizes = {"max_position_embeddings": 64, "initializer_range": 0.3}
        config = ModelConfig(tokenizer.vocab_size, 16, 1, 2, 16, **sizes)
        params = random_params(head.parameter_shapes(config), config, 0)
        Bundle(config, head, params, {"steps": 1}).save(tmp_path / "model")
        return tmp_path / "model"

    return make


def run_card_on(folder, replacements):
    code = (folder / "README.md").read_text(encoding="utf-8").split("```python\n")[1]
    code = code.split("```")[0].partition("\n")[2]
    for sample, text in replacements.items():
        code = code.replace(f'"{sample}"', repr(text))
    exec(code, variables := {"folder": str(folder)})
    return variables


def edit(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


@pytest.mark.parametrize(
    ("task", "fields"),
    [
        ("classify", LABELS),
        ("classify", LABELS | {"multi_label": True, "keep": "tail", "columns": PAIR}),
        ("classify", LABELS | {"keep": "both", "columns": PAIR}),
        ("regress", {"centre": (40.0,), "spread": (9.0,), "keep": "tail"}),
        ("regress", {"keep": "both", "pooling": "mean", "layers": 2}),
    ],
)
def test_the_cards_lines_give_our_scores_on_long_texts(exported, long_texts, task, fields):
    folder = exported(task, **fields)
    model = bert_jax.load(folder, "float32")
    ours = model.predict(long_texts if "columns" in fields else long_texts[1])
    ours = ours.get("probabilities", ours)
    first = long_texts[0] if "columns" in fields else long_texts[1]
    found = run_card_on(folder, {"Some text.": first, "Another.": long_texts[1]})
    if "result" in found:
        theirs = {item["label"]: item["score"] for item in np.ravel(found["result"])}
    else:
        scores = found["logits"][0] if task == "regress" else found["logits"][0].softmax(-1)
        theirs = dict(zip(ours, scores.tolist(), strict=True))
    assert ours == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize("keep", ["head", "tail"])
@pytest.mark.parametrize("max_length", [12, 13])
def test_pairs_of_any_lengths_are_cut_as_in_transformers(tokenizer, tmp_path, keep, max_length):
    tokenizer.with_conventions(keeps_tail=keep == "tail").save(tmp_path, max_length)
    words = ["the", "a", "of", "is", "in", "to", "and"] * 3
    texts = [" ".join(words[:count]) for count in range(1, 18)]
    pairs = [(first, second) for first in texts for second in texts]
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)(pairs, truncation=True)
    examples, _ = encode_inputs([Input(*pair) for pair in pairs], tokenizer, max_length, keep)
    ours = np.split(examples.ids, examples.lengths.cumsum()[:-1])
    assert [ids.tolist() for ids in ours] == theirs["input_ids"]


def test_the_cards_lines_fill_masks_far_into_a_text(exported, long_texts):
    folder, text = exported("pretrain"), f"[MASK]s of {long_texts[0]} a [MASK]. {long_texts[0]}"
    theirs = run_card_on(folder, {"This is [MASK] .": text})["result"]
    ours = bert_jax.load(folder, "float32").fill_mask(text)
    for candidates, expected in zip(ours, theirs, strict=True):
        assert {x["token"]: x["score"] for x in candidates} == pytest.approx(expected, rel=1e-3)


def test_a_head_without_a_stock_class_never_loads_as_a_random_one(exported, tmp_path):
    folder = exported("classify", pooling="mean", **LABELS)
    with pytest.raises(ValueError, match="dropout"):
        transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    with pytest.raises(KeyError, match="logits"):  # It falls back on the bare encoder.
        transformers.pipeline("text-classification", str(folder))("a name")
    encoder = transformers.AutoModel.from_pretrained(folder)
    assert "spam" not in encoder.config.label2id
    # Saved again without the head, it is an encoder.
    encoder.save_pretrained(tmp_path / "encoder")
    transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(tmp_path / "encoder")
    assert load_bundle(tmp_path / "encoder").head.name == "encoder"


def test_our_regressor_of_pairs_gives_its_values_as_a_cross_encoder(exported, long_texts):
    folder = exported("regress", columns=PAIR, centre=(3.0,))
    pairs = [(long_texts[0], "a name")]
    ours = bert_jax.load(folder, "float32").predict(pairs)[0]["value"]
    assert ours == pytest.approx(CrossEncoder(str(folder)).predict(pairs)[0], abs=1e-4)


def test_a_changed_digit_of_static_vectors_is_noticed(tokenizer, tmp_path):
    table = np.full((tokenizer.vocab_size, 2), 0.25, np.float32)
    counts = np.ones(len(table), np.float32)
    params = {"words": {"table": table}, "contexts": {"table": table, "counts": counts}}
    write_vectors(tmp_path, params, tokenizer)
    np.testing.assert_equal(read_vectors(tmp_path, tokenizer), params)
    path = tmp_path / "vectors.txt"
    path.write_bytes(path.read_bytes().replace(b"0.25", b"0.35", 1))
    with pytest.raises(UserError, match="checksum"):
        read_vectors(tmp_path, tokenizer)


def test_markers_stay_split_for_a_model_that_was_trained_so(exported):
    folder = exported("classify", **LABELS)
    spec = json.loads((folder / "tokenizer.json").read_text())
    marker = spec["added_tokens"][0] | {"id": spec["model"]["vocab"]["e"], "content": "e"}
    edit(folder / "tokenizer.json", added_tokens=[*spec["added_tokens"], marker])
    assert load_bundle(folder).head.tokenizer.markers == ["e"]
    config = json.loads((folder / "tokenizer_config.json").read_text())
    del config["split_special_tokens"]
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    assert load_bundle(folder).head.tokenizer.markers == []


def test_an_imported_classifier_is_fed_as_its_tokenizer_says(stock_model, long_texts, tmp_path):
    _, folder = stock_model("BertForSequenceClassification", num_hidden_layers=1)
    names = ["input_ids", "attention_mask"]
    conventions = {"model_max_length": 20, "truncation_side": "left", "model_input_names": names}
    edit(folder / "tokenizer_config.json", **conventions)
    model, pair = bert_jax.load(folder, "float32"), {"text": long_texts[0], "text_pair": "a name"}
    model.save(tmp_path / "out")
    for source in (folder, tmp_path / "out"):
        scores = transformers.pipeline("text-classification", str(source))(
            pair, top_k=None, truncation=True
        )
        theirs = {item["label"]: item["score"] for item in scores}
        assert model.predict(pair)["probabilities"] == pytest.approx(theirs, abs=1e-5)


def test_another_frame_for_pairs_is_refused_until_fine_tuning_replaces_it(stock_model, exported):
    _, folder = stock_model("BertForSequenceClassification", num_hidden_layers=1)
    frame = json.loads((folder / "tokenizer.json").read_text())["post_processor"]
    frame["pair"].insert(2, frame["pair"][2])
    edit(folder / "tokenizer.json", post_processor=frame)
    model = bert_jax.load(folder)
    with pytest.raises(UserError, match=r"frames as .* \[SEP\] \[SEP\]"):
        model.predict([("a", "b")])
    tuned = exported("classify", model.tokenizer, **LABELS)
    examples, _ = encode_inputs([Input("a", "b")], model.tokenizer, 24)
    theirs = transformers.AutoTokenizer.from_pretrained(tuned)("a", "b")
    assert theirs["input_ids"] == examples.ids.tolist()


@pytest.mark.parametrize("activation", ["Identity", "Sigmoid", "saved again"])
def test_a_cross_encoder_gives_its_scores_here_and_after_export(
    stock_model, long_texts, tmp_path, activation
):
    _, folder = stock_model("BertForSequenceClassification", num_hidden_layers=1, num_labels=1)
    if activation == "saved again":
        prompts = {"prompts": {"ask": "find the "}, "default_prompt_name": "ask"}
        CrossEncoder(str(folder), max_length=20, **prompts).save(str(folder := tmp_path / "saved"))
    else:
        edit(folder / "config.json", sbert_ce_default_activation_function=f"torch.nn.{activation}")
    pairs = [("a name", long_texts[0])]
    expected = pytest.approx(CrossEncoder(str(folder)).predict(pairs)[0], abs=1e-5)
    model = bert_jax.load(folder, "float32")
    assert model.predict(pairs[0])["value"] == expected
    with pytest.raises(UserError, match="is one text"):
        model.predict("a name")
    model.save(out := tmp_path / "out")
    assert CrossEncoder(str(out)).predict(pairs)[0] == expected
    found = run_card_on(out, dict(zip(("Some text.", "Another."), pairs[0], strict=True)))
    assert found["result"][0]["score"] == expected
    assert replace(load_bundle(out).head, tokenizer=model.tokenizer) == model.head


@pytest.fixture
def embedder(stock_model):
    """A sentence-transformers folder in the layout from before version 6."""
    _, folder = stock_model("BertModel", num_hidden_layers=1)
    modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Normalize": "Normalize"}
    listed = [
        {"name": str(number), "path": path, "type": f"sentence_transformers.models.{name}"}
        for number, (path, name) in enumerate(modules.items())
    ]
    (folder / "modules.json").write_text(json.dumps(listed))
    (folder / "1_Pooling").mkdir()
    edit(
        folder / "1_Pooling/config.json", word_embedding_dimension=32, pooling_mode_max_tokens=True
    )
    edit(folder / "sentence_bert_config.json", max_seq_length=20, do_lower_case=True)
    prompts = {"prompts": {"query": "Find this: "}, "default_prompt_name": "query"}
    edit(folder / "config_sentence_transformers.json", truncate_dim=12, **prompts)
    return folder


@pytest.mark.parametrize("layout", ["old", "oldest", "new"])
def test_a_sentence_transformer_gives_its_vectors_here_and_after_export(
    embedder, long_texts, tmp_path, layout
):
    if layout == "new":
        SentenceTransformer(str(embedder)).save(str(embedder := tmp_path / "saved"))
    elif layout == "oldest":
        (embedder / "0_Transformer").mkdir()
        for path in list(embedder.glob("*.*")):
            if path.name not in ("modules.json", "config_sentence_transformers.json"):
                path.rename(embedder / "0_Transformer" / path.name)
        listed = (embedder / "modules.json").read_text()
        (embedder / "modules.json").write_text(listed.replace('""', '"0_Transformer"'))
    texts, reference = ["The Name", long_texts[0]], SentenceTransformer(str(embedder))
    model, expected = bert_jax.load(embedder, "float32"), reference.encode(texts)
    np.testing.assert_allclose(model.embed(texts), expected, atol=1e-5)
    model.save(tmp_path / "out")
    found = run_card_on(tmp_path / "out", {"Some text.": texts[1]})["result"]
    np.testing.assert_allclose(found[0], expected[1], atol=1e-5)
    if layout == "new":
        theirs = reference.encode(texts, prompt="", normalize_embeddings=True)
        np.testing.assert_allclose(model.embed(texts, normalize=True, prompt=""), theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("file", "changes", "name"),
    [
        ("1_Pooling/config.json", {"include_prompt": False}, "include_prompt"),
        ("1_Pooling/config.json", {"pooling_mode": "lasttoken"}, "lasttoken"),
        ("sentence_bert_config.json", {"processing_kwargs": {"text": {}}}, "processing_kwargs"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("modules.json", ("models.Normalize", "models.Dense"), "Dense"),
        ("modules.json", ("sentence_transformers.models.Pooling", "own.Pooling"), "own.Pooling"),
    ],
)
def test_what_we_lack_of_sentence_transformers_is_refused_by_name(embedder, file, changes, name):
    if isinstance(changes, dict):
        edit(embedder / file, **changes)
    else:
        (embedder / file).write_text((embedder / file).read_text().replace(*changes))
    with pytest.raises(UserError, match=f"uses {name}"):
        bert_jax.load(embedder).embed("a")


def test_a_module_cannot_lie_outside_its_model(embedder):
    path = embedder / "modules.json"
    path.write_text(path.read_text().replace("1_Pooling", "../1_Pooling"))
    with pytest.raises(UserError, match="lies outside"):
        bert_jax.load(embedder)


def test_the_cards_lines_give_a_plain_encoders_states(stock_model, long_texts, tmp_path):
    model = bert_jax.load(stock_model("BertModel", num_hidden_layers=1)[1], "float32")
    model.save(tmp_path / "out")
    theirs = torch.tensor(run_card_on(tmp_path / "out", {"Some text.": long_texts[1]})["result"])
    np.testing.assert_allclose(model.embed(long_texts[1]), theirs[0].mean(0), atol=1e-5)
