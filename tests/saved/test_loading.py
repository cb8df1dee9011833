"""Models from elsewhere load, compute what they do in transformers, and export unchanged."""

import importlib.util
import json
import os
import shutil

import jax
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch
import transformers

import bert_jax
from bert_jax import UserError
from bert_jax.saved.loading import load_bundle
from bert_jax.system.tensorflow import has_tensorflow, tensorflow
from bert_jax.training.checkpoint import Checkpoints, read_params
from bert_jax.training.step import State

TEXTS = ["The value of an expression is computed first.", "", "A name"]
CLASSES = [
    family + head
    for family in ("Bert", "Albert")
    for head in (
        *("Model", "ForPreTraining", "ForMaskedLM", "ForSequenceClassification"),
        *("ForTokenClassification", "ForQuestionAnswering"),
    )
]
PUBLISHED = [
    "google/bert_uncased_L-2_H-128_A-2",
    "sentence-transformers/all-MiniLM-L6-v2",
    "albert/albert-base-v2",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-multilingual-cased",
]


def assert_same_states(model, reference, tokenizer, texts=TEXTS):
    for text, ours in zip(texts, model.hidden_states(texts), strict=True):
        with torch.no_grad():
            outputs = reference(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        for layer, theirs in zip(ours, outputs.hidden_states, strict=True):
            np.testing.assert_allclose(
                layer, theirs[0], rtol=0, atol=1e-4 * float(theirs.abs().max())
            )


def assert_loads_as(reference, folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert_same_states(bert_jax.load(folder), reference, tokenizer)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("class_name", CLASSES)
def test_each_stock_class_travels_whole_with_its_head(stock_model, run_card, tmp_path, class_name):
    reference, folder = stock_model(class_name)
    assert_loads_as(reference, folder)
    bert_jax.load(folder).save(tmp_path / "out")
    copy, report = type(reference).from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values()) and copy.config.architectures == [class_name]
    torch.testing.assert_close(copy.state_dict(), reference.state_dict(), rtol=0, atol=0)
    assert {"result", "answer"} & set(run_card(tmp_path / "out"))


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_model_agrees_with_transformers_and_exports_unchanged(
    hub, shared_data, run_card, tmp_path, name
):
    model = bert_jax.load(hub(name))
    texts = (shared_data / "klue/dp_dev_sentences.txt").read_text(encoding="utf-8").split("\n")[:4]
    texts += (shared_data / "wikitext2/wiki.valid.raw").read_text(encoding="utf-8").split("\n")[:6]
    reference = transformers.AutoModel.from_pretrained(name)
    assert_same_states(model, reference, transformers.AutoTokenizer.from_pretrained(name), texts)
    assert model.num_parameters == reference.num_parameters()

    model.save(tmp_path / "out")
    path = transformers.utils.cached_file(name, "model.safetensors")
    original = {
        key.replace(".gamma", ".weight").replace(".beta", ".bias"): array
        for key, array in safetensors.numpy.load_file(path).items()
        if "decoder" not in key and "position_ids" not in key
    }
    exported = safetensors.numpy.load_file(tmp_path / "out/model.safetensors")
    assert exported.keys() == original.keys()
    assert all(np.array_equal(exported[key], original[key]) for key in original)
    assert run_card(tmp_path / "out")["result"]


def test_albert_has_its_published_size(hub):
    assert bert_jax.load(hub("albert/albert-base-v2")).num_parameters == 11_683_584


def test_sharded_weights_load(stock_model):
    reference, folder = stock_model("BertForPreTraining", max_shard_size="40KB")
    assert len(list(folder.glob("model-*.safetensors"))) > 2
    assert_loads_as(reference, folder)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_weights_load(stock_model, dtype):
    reference, folder = stock_model("BertModel")
    reference.to(dtype).save_pretrained(folder)
    assert_loads_as(reference.float(), folder)


def test_an_old_pickle_with_gamma_and_beta_loads_and_needs_torch(stock_model, monkeypatch):
    reference, folder = stock_model("BertForPreTraining")
    (folder / "model.safetensors").unlink()
    tensors = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): tensor
        for name, tensor in reference.state_dict().items()
    }
    torch.save(tensors, folder / "pytorch_model.bin", _use_new_zipfile_serialization=False)
    assert_loads_as(reference, folder)
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(UserError, match="pip install torch"):
        bert_jax.load(folder)


def test_a_pickle_never_runs_code(stock_model, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    _, folder = stock_model("BertModel")
    (folder / "model.safetensors").unlink()
    torch.save({"weight": MakesFolder()}, folder / "pytorch_model.bin")
    with pytest.raises(UserError, match="never runs"):
        bert_jax.load(folder)
    assert not (tmp_path / "ran").exists()


def test_koberts_layout_loads_without_its_code_and_exports(kobert_folder, tmp_path):
    model = bert_jax.load(kobert_folder)
    text, ids = "한국어 모델을 공유합니다.", [2, 4958, 6855, 2046, 7088, 1050, 7843, 54, 3]
    assert model.tokenizer.encode(text).ids == ids
    model.save(tmp_path / "out")
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")(text, text)
    assert theirs["input_ids"] == ids + ids[1:] and theirs["token_type_ids"] == [0] * 9 + [1] * 8
    assert_loads_as(transformers.AutoModel.from_pretrained(tmp_path / "out"), tmp_path / "out")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "roberta"}, "'roberta' model. bert-jax runs BERT and ALBERT only"),
        ({"position_embedding_type": "relative_key"}, "supports only absolute"),
        ({"is_causal": True}, "is_causal=True"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ({"quantization_config": {"bits": 8}}, "quantization_config"),
        ({"hidden_act": "swish"}, "hidden_act in .* is 'swish'"),
        ({"intermediate_size": 64}, r"intermediate.dense.bias has sizes \(48,\).*\(64,\)"),
        ({"num_hidden_layers": 4}, r"lacks the tensor encoder\.layer\.3"),
        ({"num_hidden_layers": 2}, r"holds encoder\.layer\.2"),
        ({"vocab_size": 500}, "has 600 pieces"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(stock_model, changes, message):
    _, folder = stock_model("BertModel")
    edit_config(folder, **changes)
    with pytest.raises(UserError, match=message):
        bert_jax.load(folder)


def test_cut_off_or_missing_weights_are_named(stock_model, command):
    _, folder = stock_model("BertModel")
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    with pytest.raises(SystemExit, match=r"model\.safetensors is cut off"):
        command("export", folder, "--output", folder / "out")
    weights.unlink()
    with pytest.raises(UserError, match="has no weights"):
        bert_jax.load(folder)


@pytest.mark.parametrize("is_ours", [True, False])
def test_weights_with_a_half_zeroed_are_refused(stock_model, tmp_path, is_ours):
    _, folder = stock_model("BertModel")
    if is_ours:
        bert_jax.load(folder).save(folder := tmp_path / "out")
    content = (weights := folder / "model.safetensors").read_bytes()
    weights.write_bytes(content[: len(content) // 2].ljust(len(content), b"\0"))
    with pytest.raises(UserError, match="checksum is wrong" if is_ours else "is all zeros"):
        bert_jax.load(folder)


def test_one_changed_bit_of_an_export_is_noticed_and_exports_are_identical(stock_model, tmp_path):
    model = bert_jax.load(stock_model("BertModel", num_hidden_layers=1)[1])
    for number in range(6):
        model.save(tmp_path / str(number))
    (content,) = {path.read_bytes() for path in tmp_path.glob("*/model.safetensors")}
    (tmp_path / "0/model.safetensors").write_bytes(
        content[:-4] + bytes([content[-4] ^ 1]) + content[-3:]
    )
    with pytest.raises(UserError, match="checksum is wrong"):
        bert_jax.load(tmp_path / "0")


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [
        ("bert.encoder.layer.1.output.dense.bias", np.nan, "layer_1/output/bias is not finite"),
        ("cls.predictions.decoder.weight", 2, "only tied ones"),
    ],
)
def test_weights_that_cannot_be_right_are_refused(stock_model, name, factor, message):
    reference, folder = stock_model("BertForMaskedLM")
    tensors = {key: tensor.numpy() for key, tensor in reference.state_dict().items()}
    tensors[name] = tensors[name] * factor
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")
    with pytest.raises(UserError, match=message):
        bert_jax.load(folder)


@pytest.mark.slow
def test_our_model_loads_after_transformers_has_trained_it_further(toy_run, tmp_path):
    model = transformers.BertForMaskedLM.from_pretrained(toy_run / "model")
    model.bert.embeddings.position_embeddings.weight.data *= 1.5
    model.save_pretrained(folder := shutil.copytree(toy_run / "model", tmp_path / "model"))
    assert_loads_as(model.eval(), folder)


def test_an_albert_config_has_alberts_defaults(stock_model):
    reference, folder = stock_model("AlbertModel")
    config = json.loads((folder / "config.json").read_text())
    del config["hidden_act"]
    (folder / "config.json").write_text(json.dumps(config))
    assert bert_jax.load(folder).config.hidden_act == reference.config.hidden_act == "gelu_new"


def test_an_unfinished_workdir_gives_its_best_model(toy_run, tmp_path):
    run = shutil.copytree(toy_run, tmp_path / "run")
    best = read_params(run / "checkpoints", 20)
    worse = jax.tree.map(lambda leaf: leaf / 2, best)
    with Checkpoints(run / "checkpoints", keep=1) as checkpoints:
        notes = {"step": 30, "best": {"step": 20, "scores": {"masked_lm_loss": 1.0}}}
        checkpoints.save(30, State(worse, {"count": np.zeros(1, np.int32)}), notes, best)
    finished, unfinished = load_bundle(toy_run), load_bundle(run)
    np.testing.assert_equal(unfinished.params, finished.params)
    assert unfinished.history["steps"] == 20
    last = load_bundle(run, step=30).params["pooler"]
    np.testing.assert_equal(last, worse["pooler"])


def test_a_head_that_transformers_replaced_is_recognised_anew(toy_run, tmp_path):
    model = transformers.BertForSequenceClassification.from_pretrained(
        toy_run / "model", num_labels=3
    )
    folder = shutil.copytree(toy_run / "model", tmp_path / "model")
    model.save_pretrained(folder)
    assert len(bert_jax.load(folder).predict("a text")["probabilities"]) == 3


@pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")
def test_a_tf1_checkpoint_exports_with_its_heads_and_googles_gelu(shared_data, command, tmp_path):
    source = shared_data / "tf1_tiny_bert"
    command("export", source, "--output", tmp_path / "out")
    model, report = transformers.BertForPreTraining.from_pretrained(
        tmp_path / "out", output_loading_info=True
    )
    assert not any(report.values()) and model.config.hidden_act == "gelu_new"
    read = tensorflow().train.load_checkpoint(str(source / "bert_model.ckpt")).get_tensor
    for tensor, expected in [
        (
            model.bert.encoder.layer[1].attention.self.query.weight,
            read("bert/encoder/layer_1/attention/self/query/kernel").T,
        ),
        (model.bert.embeddings.word_embeddings.weight, read("bert/embeddings/word_embeddings")),
        (model.cls.seq_relationship.weight, read("cls/seq_relationship/output_weights")),
        (model.cls.predictions.bias, read("cls/predictions/output_bias")),
    ]:
        np.testing.assert_array_equal(tensor.detach(), expected)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "out")
    assert_same_states(bert_jax.load(source), model, tokenizer, ["All work and no play"])


def test_export_takes_a_chosen_checkpoint_and_never_overwrites(command, toy_keys, tmp_path):
    keys = toy_keys | {"train.checkpoint_every": 10, "train.eval_every": 10}
    command("train", "--config", "pretrain", "--workdir", tmp_path / "run", keys=keys)
    arguments = "export", tmp_path / "run", "--output", tmp_path / "out", "--step"
    with pytest.raises(SystemExit, match="only of steps 10, 20"):
        command(*arguments, 15)
    command(*arguments, 10)
    with pytest.raises(SystemExit, match="already exists"):
        command(*arguments, 20)

    early, late = (bert_jax.load(tmp_path / "run", step=step).embed("a text") for step in (10, 20))
    exported = bert_jax.load(tmp_path / "out").embed("a text")
    assert np.array_equal(exported, early) and not np.array_equal(exported, late)
    logged = json.loads((tmp_path / "run/metrics.jsonl").read_text().splitlines()[1])
    card = (tmp_path / "out/README.md").read_text()
    assert str(logged["eval"]["loss"]) in card and str(toy_keys["data.train"].parent) not in card
