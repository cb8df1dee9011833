import json

import numpy as np
import pytest
import torch
import transformers

import bert_jax
from bert_jax.config import DataSettings
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.tasks.span import Answerer
from bert_jax.text.importers import load_tokenizer


def squad(contexts):
    def paragraph(number, context):
        found = "Guido Rossum" in context
        answers = [{"text": "Guido Rossum", "answer_start": context.find("Guido")}] * found
        question = {
            "id": str(number),
            "question": "Who?",
            "answers": answers,
            "is_impossible": not found,
        }
        return {"context": context, "qas": [question]}

    return {
        "version": "v2.0",
        "data": [{"paragraphs": [paragraph(*item) for item in enumerate(contexts)]}],
    }


def test_it_finds_answers_in_long_contexts_and_abstains(fine_tune, sentences, command, run_card_on):
    contexts = [sentences(*["Guido Rossum"] * (number % 3 > 0), words=50) for number in range(300)]
    workdir, summary = fine_tune("span", squad(contexts), data__max_length=40, train__steps=300)
    assert summary["eval"]["exact_match"] > 0.9
    context = "the value of a name " * 60 + "Guido Rossum is in it"
    found, silent, empty = bert_jax.load(workdir).predict(
        [("Who?", context), ("Who?", context[:200]), ("", "")]
    )
    assert (found["answer"], found["start"], found["end"]) == ("Guido Rossum", 1200, 1212)
    assert silent["answer"] == empty["answer"] == ""
    for text, ours in ((context, found), (context[:200], silent)):
        theirs = run_card_on(workdir / "model", {"Who asks?": "Who?", "A reader asks.": text})
        assert theirs["answer"] == ours["answer"]
    lines = command("predict", workdir, workdir.parent / "data", "--keep", "id").out.splitlines()
    assert [json.loads(line)["id"] for line in lines] == list(map(str, range(300)))


def test_the_loss_and_the_best_span_follow_transformers_logits(stock_model, tmp_path):
    reference, folder = stock_model("BertForQuestionAnswering")
    contexts = ["It was Guido Rossum who made it.", "Guido Rossum did."]
    (tmp_path / "a.json").write_text(json.dumps(squad(contexts)))
    model, losses = bert_jax.load(folder, "float32"), []
    for context in contexts:
        inputs = transformers.AutoTokenizer.from_pretrained(folder)(
            "Who?", context, return_tensors="pt"
        )
        start, end = (
            torch.tensor([inputs.char_to_token(context.find("Guido") + n, sequence_index=1)])
            for n in (0, 11)
        )
        with torch.no_grad():
            outputs = reference(**inputs, start_positions=start, end_positions=end)
        losses.append(outputs.loss.item())
        places = [place for place, side in enumerate(inputs.sequence_ids()) if side == 1]
        starts, ends = outputs.start_logits[0].softmax(0), outputs.end_logits[0].softmax(0)
        score, last = max((starts[a] * ends[b], b) for a in places for b in places if a <= b)
        ours = model.predict([("Who?", context)])[0]
        assert (ours["score"], ours["end"]) == (
            pytest.approx(score.item(), abs=1e-5),
            inputs.token_to_chars(last).end,
        )
    assert model.evaluate(tmp_path / "a.json")["loss"] == pytest.approx(np.mean(losses), abs=1e-5)


def test_every_real_answer_is_marked_in_some_window(shared_data):
    tokenizer = load_tokenizer(shared_data / "bert_tfrecord/vocab.txt")
    inputs = list(
        open_inputs(
            str(shared_data / "xquad/xquad.en.json"), "question", DataSettings(), target="class"
        )
    )
    examples, windows, _ = Answerer(tokenizer, 128).featurize(inputs)
    marked = set()
    for (owner, offsets), places, first in zip(
        windows, examples.example_labels["answer"], examples.first_lengths, strict=True
    ):
        if places.any():
            text = inputs[owner].pair[offsets[places[0] - first, 0] : offsets[places[1] - first, 1]]
            answer = inputs[owner].label[0][0]
            assert answer in text and len(text) < len(answer) + 8
            marked.add(owner)
    assert len(marked) == len(inputs) == 1190 < len(windows)
