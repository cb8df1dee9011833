import json

import pytest
import seqeval.metrics
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

import bert_jax
from bert_jax.config import DataSettings
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.system.tensorflow import has_tensorflow
from bert_jax.tasks.common.tokenwise import UNTAGGED
from bert_jax.tasks.labels.classes import Classes
from bert_jax.tasks.tag import Tagger

TAGS = {"Guido": "B-PER", "Rossum": "I-PER", "Python": "B-LANG"}
UNTIL_SURE = {"train.steps": 1000, "train.metric": "loss"}


@pytest.fixture(scope="module")
def trained(fine_tune, sentences):
    texts = [sentences("Guido Rossum", "Python", words=20) for _ in range(300)]
    content = "\n\n".join(
        "\n".join(f"{word}\t{TAGS.get(word, 'O')}" for word in text.split()) for text in texts
    )
    return fine_tune("tag", content, data__max_length=24, **UNTIL_SURE)


@given(
    st.lists(
        st.lists(st.sampled_from(["a", "unbelievably", "한글", "\u200b", ""]), max_size=30),
        min_size=1,
        max_size=4,
    )
)
def test_each_word_has_one_label_on_its_first_token(tokenizer, sentences_of_words):
    task = Tagger(tokenizer, 12, classes=Classes(tuple(map(str, range(30)))))
    inputs, expected = [], []
    for words in sentences_of_words:
        starts = [len(" ".join([*words[:number], ""])) for number in range(len(words))]
        units = tuple((start, start + len(word)) for start, word in zip(starts, words, strict=True))
        inputs.append(Input(" ".join(words), label=task.classes.labels[: len(words)], units=units))
        for number, word in enumerate(words):
            expected.append((number, [*tokenizer.encode(word).ids[1:-1], tokenizer.unk_id][0]))
    examples = task.featurize(inputs).examples
    tags = examples.token_labels["tag"]
    assert examples.lengths.max() <= 12
    assert (
        list(zip(tags[tags != UNTAGGED], examples.ids[tags != UNTAGGED], strict=True)) == expected
    )


def test_entities_point_into_the_text_however_long_it_is(trained):
    workdir, summary = trained
    assert summary["eval"]["f1"] > 0.95
    text = "the name of it is a  Guido Rossum in the value of Python and " * 30
    long, empty = bert_jax.load(workdir).predict([text, ""])
    assert len(long["tags"]) == len(text.split()) and empty["entities"] == []
    assert [(item["text"], item["label"]) for item in long["entities"]] == [
        ("Guido Rossum", "PER"),
        ("Python", "LANG"),
    ] * 30
    assert all(text[item["start"] : item["end"]] == item["text"] for item in long["entities"])


def test_the_export_gives_our_tags_and_scores(trained):
    text, folder = "a Python of the name", trained[0] / "model"
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    reference = transformers.AutoModelForTokenClassification.from_pretrained(folder)
    with torch.no_grad():
        score, tag = reference(**inputs).logits[0, inputs.word_ids().index(1)].softmax(-1).max(-1)
    (entity,) = bert_jax.load(folder, "float32").predict(text)["entities"]
    assert reference.config.id2label[int(tag)] == "B-LANG" and entity["score"] == pytest.approx(
        score.item(), abs=1e-5
    )


@pytest.mark.slow
def test_characters_are_tagged_and_the_cards_lines_agree(fine_tune, sentences, run_card):
    def lines(text):
        inside = range(text.index("xy z"), text.index("xy z") + 4)
        return "\n".join(
            f"{mark}\t{'O' if place not in inside else 'BI'[place > inside[0]] + '-X'}"
            for place, mark in enumerate(text)
        )

    workdir, _ = fine_tune("tag", "\n\n".join(lines(sentences("xy z")) for _ in range(200)))
    model = bert_jax.load(workdir, "float32")
    assert [item["text"] for item in model.predict("the name xy z of it")["entities"]] == ["xy z"]
    assert model.predict("Some text.")["tags"] == run_card(workdir / "model")["tags"]


@pytest.mark.slow
@pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")
def test_prepared_records_train_as_rows_in_memory_do(trained, fine_tune, command, tmp_path):
    command("prepare", "--config", trained[0] / "config.json", "--output", tmp_path / "r")
    assert (
        fine_tune("tag", "", data__train=tmp_path / "r", **UNTIL_SURE)[1]["eval"]
        == trained[1]["eval"]
    )


def test_a_published_tagger_agrees_with_transformers_and_seqeval(hub, shared_data, command):
    name, path = hub("dslim/bert-base-NER"), shared_data / "uner_en_ewt/en_ewt-ud-test.iob2"
    inputs = list(open_inputs(str(path), "tokens", DataSettings(), target="class"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    reference = transformers.AutoModelForTokenClassification.from_pretrained(name)
    theirs = []
    for start in range(0, len(inputs), 8):
        words = [[item.text[a:b] for a, b in item.units] for item in inputs[start : start + 8]]
        encoded = tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        with torch.no_grad():
            best = reference(**encoded).logits.argmax(-1).tolist()
        for row, sentence in enumerate(words):
            firsts = (encoded.word_ids(row).index(number) for number in range(len(sentence)))
            theirs.append([reference.config.id2label[best[row][place]] for place in firsts])

    lines = command("predict", name, path, "--precision", "float32").out.splitlines()
    assert [json.loads(line)["tags"] for line in lines] == theirs
    expected = seqeval.metrics.f1_score([list(item.label) for item in inputs], theirs)
    assert json.loads(command("evaluate", name, path).out)["f1"] == pytest.approx(expected)
