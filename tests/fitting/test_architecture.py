import json

import numpy as np
import pytest
import transformers

import bert_jax
from bert_jax.presets import load_settings


@pytest.mark.slow
def test_albert_pretrains_with_sentence_order_and_loads_in_transformers(toy_keys, tmp_path):
    bert_jax.fit(
        load_settings("pretrain:albert-base", toy_keys | {"model.embedding_size": 16}), tmp_path
    )
    model, report = transformers.AlbertForPreTraining.from_pretrained(
        tmp_path / "model", output_loading_info=True
    )
    assert not any(report.values()) and model.config.bert_jax["sentence_task"] == "sop"
    assert bert_jax.load(tmp_path).num_parameters == model.albert.num_parameters()


@pytest.mark.slow
def test_init_from_brings_weights_and_a_gentle_rate_and_lists_what_is_new(
    stock_model, command, corpus_file, tmp_path
):
    _, folder = stock_model("BertForTokenClassification")
    keys = {"init_from": folder, "data.train": corpus_file, "train.steps": 2}
    err = command("train", "--config", "pretrain", "--workdir", tmp_path, keys=keys).err
    assert "New, not in init_from: masked_lm, next_sentence, pooler" in err
    assert "Unused from init_from: classifier" in err
    assert json.loads((tmp_path / "config.json").read_text())["train"]["learning_rate"] == 5e-5
    before, after = (bert_jax.load(source).hidden_states("a text") for source in (folder, tmp_path))
    assert 0 < np.abs(before - after).max() < 0.1


@pytest.mark.parametrize(
    ("config", "keys", "message"),
    [
        ("pretrain:tiny", {}, "conflicts with init_from: .*hidden_size is 128, not 32"),
        ("pretrain", {"data.max_length": 1000}, "only 512 positions"),
        ("pretrain", {"data.lowercase": True}, "lowercase conflicts"),
        ("pretrain", {"tokenizer": "vocab.txt"}, "tokenizer differs"),
    ],
)
def test_a_conflict_with_init_from_is_an_error(
    toy_run, corpus_file, tmp_path, monkeypatch, config, keys, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "vocab.txt").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\n")
    settings = load_settings(config, keys | {"init_from": toy_run, "data.train": corpus_file})
    with pytest.raises(bert_jax.UserError, match=message):
        bert_jax.fit(settings, "run")
