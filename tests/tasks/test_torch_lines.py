"""A card's own lines give our predictions in transformers, on texts of over 512 tokens too."""

from dataclasses import replace
from functools import partial

import pytest
import transformers

import bert_jax
from bert_jax.saved.loading import load_bundle
from bert_jax.tasks.cards.torch_lines import generating
from bert_jax.tasks.generate import Writer
from bert_jax.tasks.labels.classes import Classes
from bert_jax.tasks.spacing import Spacer
from bert_jax.tasks.span import Answerer
from bert_jax.tasks.tag import Tagger
from bert_jax.text.joining import join, learn_joints
from bert_jax.text.learn import learn_tokenizer


@pytest.fixture(scope="module")
def long_text(documents, tokenizer):
    text = " ".join(["It spells [SEP], 漢字 and \u200b too.", *documents[:12]])
    assert len(tokenizer.encode(text).ids) > 512
    return text


@pytest.fixture
def card_and_model(stock_model, run_card_on, tmp_path):
    """Exports a head on random weights, whose outputs turn on every token of a text."""

    def export(class_name, head, **keys):
        bundle = load_bundle(stock_model(class_name, num_hidden_layers=1, **keys)[1])
        replace(bundle, head=head).save(folder := tmp_path / "model")
        return partial(run_card_on, folder), bert_jax.load(folder, "float32")

    return export


def test_tags(card_and_model, tokenizer, long_text):
    head = Tagger(tokenizer, 24, classes=Classes(("O", "B-X", "I-X")))
    run, model = card_and_model("BertForTokenClassification", head, num_labels=3)
    theirs, ours = run({"Some text.": long_text}), model.predict(long_text)
    assert theirs["result"] == list(zip(ours["words"], ours["tags"], strict=True))
    assert len(set(ours["tags"])) > 1


def test_spacing_with_its_rules(card_and_model, tokenizer, long_text):
    head = Spacer(tokenizer, 24, scripts=("Latin",))
    run, model = card_and_model("BertForTokenClassification", head)
    text = f"{long_text} Тихий Дон 1 2,000.5 www.a.example/bc cafe\u0301s"
    ours = model.predict(text)
    assert run({"Sometextwithoutspaces.": text})["spaced"] == ours
    assert "Тихий Дон 1 2,000.5" in ours and ours.count(" ") > 20


def test_answers(card_and_model, tokenizer, long_text):
    head = Answerer(tokenizer, 40, answer_tokens=4)
    run, model = card_and_model("AlbertForQuestionAnswering", head)
    pairs = [("Who?", long_text), (long_text, long_text[:700])]
    ours = [found["answer"] for found in model.predict(pairs)]
    assert [run({"Who asks?": q, "A reader asks.": c})["answer"] for q, c in pairs] == ours


@pytest.mark.parametrize(("keep", "beams"), [("head", 1), ("both", 3)])
def test_generation(card_and_model, tokenizer, long_text, keep, beams):
    head = Writer(tokenizer, 24, {"text_pair": "b"}, keep=keep, max_tokens=6, beams=beams)
    run, model = card_and_model("BertForMaskedLM", head, initializer_range=0.4)
    theirs = run({"Some text.": long_text, "Another.": long_text[100:300]})["text"]
    assert theirs == model.predict([(long_text, long_text[100:300])])[0]["text"] != ""


def test_word_pieces_join_as_the_targets_did(tmp_path):
    text = 'He said, "don\'t pay $3.50 (or 5%)!" Oui : 李舜臣'
    tokenizer = learn_tokenizer([text], 45, "wordpiece")
    tokenizer.save(tmp_path)
    joints, ids = learn_joints([text] * 5, tokenizer), tokenizer.encode_ids([text])[0].tolist()
    lines = generating(tokenizer, False, 64, "head", 9, 1, joints)
    variables = {"tokenizer": transformers.AutoTokenizer.from_pretrained(tmp_path), "target": ids}
    exec(lines[lines.index("joints = ") :], variables)
    assert variables["text"] == join(ids, tokenizer, joints) == text
