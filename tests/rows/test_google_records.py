import json
import shutil

import pytest
import torch
import transformers

import bert_jax
from bert_jax.system.tensorflow import has_tensorflow, tensorflow

pytestmark = pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")
TINY = "google/bert_uncased_L-2_H-128_A-2"


@pytest.fixture
def records(shared_data):
    return shared_data / "bert_tfrecord/tf_examples.tfrecord"


def parsed(path):
    tf = tensorflow()
    return [tf.train.Example.FromString(raw.numpy()) for raw in tf.data.TFRecordDataset(str(path))]


def reference_loss(name, examples):
    def column(key, kind="int64_list"):
        return torch.tensor(
            [getattr(example.features.feature[key], kind).value for example in examples]
        )

    model = transformers.BertForPreTraining.from_pretrained(name)
    with torch.no_grad():
        states = model.bert(column("input_ids"), column("input_mask"), column("segment_ids"))
        rows = torch.arange(len(examples))[:, None]
        tokens, sentences = model.cls(states[0][rows, column("masked_lm_positions")], states[1])
    used, loss = column("masked_lm_weights", "float_list") > 0, torch.nn.functional.cross_entropy
    token_loss = loss(tokens[used], column("masked_lm_ids")[used])
    return token_loss.item(), loss(sentences, column("next_sentence_labels")[:, 0]).item()


@pytest.mark.parametrize("name", [TINY, "google-bert/bert-base-uncased"])
def test_losses_on_the_stored_masks_equal_transformers(hub, records, name):
    scores = bert_jax.load(hub(name)).evaluate(records)
    assert scores["examples"] == 60
    ours = scores["masked_lm_loss"], scores["next_sentence_loss"]
    assert ours == pytest.approx(reference_loss(name, parsed(records)), abs=1e-4)


def test_shapes_are_read_from_the_file_whatever_its_name(hub, records, tmp_path):
    examples = parsed(records)
    with tensorflow().io.TFRecordWriter(str(tmp_path / "data.txt")) as writer:
        for example in examples:
            features = example.features.feature
            for key in ("masked_lm_positions", "masked_lm_ids"):
                del features[key].int64_list.value[5:]
            del features["masked_lm_weights"].float_list.value[5:]
            for key in ("input_ids", "input_mask", "segment_ids"):
                features[key].int64_list.value.extend([0] * 300)
            writer.write(example.SerializeToString())
    loss = bert_jax.load(hub(TINY)).evaluate(tmp_path / "data.txt")["masked_lm_loss"]
    assert loss == pytest.approx(reference_loss(TINY, examples)[0], abs=1e-4)


@pytest.mark.slow
def test_they_train_with_a_bert_config_file_and_the_vocabulary_beside_them(
    records, command, tmp_path
):
    config = json.loads((records.parent / "bert_config.json").read_text())
    config |= {
        "hidden_size": 24,
        "num_hidden_layers": 1,
        "intermediate_size": 32,
        "directionality": "bidi",
    }
    (tmp_path / "bert_config.json").write_text(json.dumps(config))
    keys = {
        "data.train": records,
        "data.eval": shutil.copy(records, tmp_path / "copy"),
        "model_config": tmp_path / "bert_config.json",
    }
    keys |= {
        "train.steps": 40,
        "train.eval_every": 5,
        "train.batch_size": 8,
        "train.learning_rate": 0.01,
    }
    command("train", "--config", "pretrain", "--workdir", tmp_path / "run", keys=keys)
    lines = [json.loads(line) for line in (tmp_path / "run/metrics.jsonl").read_text().splitlines()]
    assert lines[-1]["eval"]["masked_lm_loss"] < lines[0]["eval"]["masked_lm_loss"] - 1
    assert bert_jax.load(tmp_path / "run").config.hidden_size == 24


def test_another_vocabulary_and_a_cut_off_file_are_refused(records, toy_run, hub, tmp_path):
    with pytest.raises(bert_jax.UserError, match="another vocabulary: it has ids beyond the 600"):
        bert_jax.load(toy_run).evaluate(records)
    (tmp_path / "cut").write_bytes(records.read_bytes()[:-50])
    with pytest.raises(bert_jax.UserError, match="cut off"):
        bert_jax.load(hub(TINY)).evaluate(tmp_path / "cut")
