import json
import random

import numpy as np
import pytest

import bert_jax
from bert_jax.config import DataSettings
from bert_jax.inference.encoder import Model
from bert_jax.model.bert import Bert, run
from bert_jax.model.layers import Kernels
from bert_jax.readers.inputs import Input
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.rows.packing import PREDICTIONS, pack, redeal
from bert_jax.saved.loading import load_bundle
from bert_jax.tasks.common.baselines import figures
from bert_jax.tasks.common.metrics import text_metrics
from bert_jax.tasks.generate import Writer, left_to_right
from bert_jax.text.joining import join, learn_joints
from bert_jax.text.learn import learn_tokenizer

WORDS = ["the", "a", "of", "value", "is", "name", "in", "to", "and", "it"]


@pytest.fixture(scope="module")
def reversing(fine_tune):
    chance = random.Random(0)
    rows = [chance.choices(WORDS, k=3) for _ in range(1500)]
    content = [{"source": " ".join(row), "target": " ".join(row[::-1]) + "."} for row in rows]
    return fine_tune("generate", content, train__steps=600, train__eval_every=600)


@pytest.fixture(scope="module", params=["BertForMaskedLM", "AlbertForMaskedLM"])
def untrained(request, stock_model):
    """Random weights on which outputs end at many lengths, in transformers and here."""
    import torch

    theirs, folder = stock_model(request.param, initializer_range=0.4)
    bundle = load_bundle(folder)
    task, bias = (
        Writer(bundle.head.tokenizer, 32, max_tokens=9),
        bundle.params["masked_lm"]["bias"],
    )
    bias[task.tokenizer.sep_id] += 4.5
    theirs.get_output_embeddings().bias.data = torch.tensor(bias)
    return Model(type(bundle)(bundle.config, task, bundle.params), "float32"), theirs


def uncached_search(model, tokenizer, source, width, steps):
    """Plain beam search on transformers, which reads each whole text anew."""
    import torch

    def log_chances(target):
        turns = torch.tensor([0] * len(source) + list(range(1, len(target) + 1)))
        logits = model(
            torch.tensor([source + target]),
            attention_mask=-1e30 * (turns > turns[:, None])[None, None],
            token_type_ids=(turns > 0).long()[None],
            position_ids=torch.where(turns > 0, turns, torch.arange(len(turns)))[None],
        ).logits[0, -1]
        logits[[i for i in tokenizer.special_ids if i != tokenizer.sep_id]] = -torch.inf
        return logits.log_softmax(0).tolist()

    beams = [(0.0, [])]
    for _ in range(steps):
        grown = [beam for beam in beams if tokenizer.sep_id in beam[1]]
        for total, ids in (beam for beam in beams if tokenizer.sep_id not in beam[1]):
            grown += [(total + gain, [*ids, i]) for i, gain in enumerate(log_chances(ids))]
        beams = sorted(grown, key=lambda beam: -beam[0] / len(beam[1]))[:width]
    return beams[0]


@pytest.mark.slow
@pytest.mark.parametrize("beams", [1, 3])
def test_cached_decoding_of_packed_rows_equals_uncached_in_transformers(
    untrained, documents, beams
):
    ours, theirs = untrained
    sources = [" ".join(text.split()[: number % 6]) for number, text in enumerate(documents[:30])]
    lengths = set()
    for source, found in zip(sources, ours.predict(sources, beams=beams), strict=True):
        total, ids = uncached_search(
            theirs, ours.tokenizer, ours.tokenizer.encode(source).ids, beams, 9
        )
        assert found["text"] == " ".join(ours.tokenizer.decode(ids).split())
        assert found["score"] == pytest.approx(np.exp(total / len(ids)), 1e-3)
        assert found["ended"] == (ids[-1] == ours.tokenizer.sep_id)
        lengths.add(len(ids))
    assert len(lengths) > 1


def test_no_target_token_sees_a_later_one_and_the_source_sees_only_itself(untrained):
    model, _ = untrained
    inputs = [Input("the value is", label=("name of it to a",)), Input("in", label=("and a",))]
    batch = pack(model.head.featurize(inputs).examples, 32)
    length, source = batch.lengths[0, 0], batch.first_lengths[0, 0]

    def states(ids):
        tokens = left_to_right(batch._replace(ids=ids))
        bert = Bert(model.config, Kernels())
        return run(bert, model._bundle.params, lambda bound: bound.encoder(tokens)[-1][0])

    before = states(batch.ids)
    for place in range(source - 2, length):
        moved = (states(batch.ids + 7 * (np.arange(32) == place)) != before).any(-1)
        assert np.flatnonzero(moved).tolist() == list(range(place * (place >= source), length))


def test_it_learns_a_mapping_that_copying_cannot_give(reversing, command, tmp_path):
    workdir, summary = reversing
    assert summary["eval"]["exact_match"] > 0.9 > 0.5 > summary["eval"]["copying"]["chrf"]
    (tmp_path / "new.txt").write_text("the name is\nto a value\n")
    lines = command("predict", workdir, tmp_path / "new.txt", "--beams", 3).out.splitlines()
    assert [json.loads(line)["text"] for line in lines] == ["is name the.", "value a to."]
    (tmp_path / "bare.tsv").write_text("the name is\tis name the.\nof it in\twrong\n")
    scores = json.loads(command("evaluate", workdir, tmp_path / "bare.tsv", "--beams", 2).out)
    assert (scores["exact_match"], scores["examples"]) == (0.5, 2)


def test_the_cards_pytorch_lines_write_our_text(reversing, run_card):
    ours = bert_jax.load(reversing[0], "float32").predict("Some text.")
    assert run_card(reversing[0] / "model")["text"] == ours["text"]


def test_later_epochs_need_no_more_prediction_slots(tokenizer):
    chance = random.Random(0)
    texts = [" ".join(chance.choices(WORDS, k=chance.randint(1, 9))) for _ in range(600)]
    inputs = [Input(a, label=(b,)) for a, b in zip(texts, texts[::-1], strict=True)]
    rows = pack(Writer(tokenizer).featurize(inputs).examples, 64)
    dealt = redeal(rows, np.random.default_rng(0))
    assert (dealt.ids != rows.ids).mean() > 0.3
    np.testing.assert_array_equal(dealt.type_ids.sum(1), rows.example_labels[PREDICTIONS].sum(1))


@pytest.mark.parametrize("kind", ["wordpiece", "bpe"])
@pytest.mark.parametrize(
    "text",
    ['He said, "don\'t pay $3.50 (or 5%)!"', "Quoi ? Oui : bien !", "이순신(李舜臣)은 무신이다."],
)
def test_tokens_join_as_the_targets_were_written(kind, text):
    tokenizer = learn_tokenizer([text], 45, kind)
    joints = learn_joints([text] * 5, tokenizer)
    assert join(tokenizer.encode_ids([text])[0].tolist(), tokenizer, joints) == text


def test_scores_are_the_libraries_own_and_count_korean():
    from rouge_score.rouge_scorer import RougeScorer
    from sacrebleu import corpus_chrf

    true, guessed = ["The cat sat, twice.", "A b c"], ["the cat has sat", "A b c"]
    rouge = RougeScorer(["rougeL"]).score(true[0], guessed[0])["rougeL"].fmeasure
    chrf = corpus_chrf(guessed, [true]).score / 100
    assert figures(text_metrics(true, guessed)) == {
        "exact_match": 0.5,
        "rouge_l": (rouge + 1) / 2,
        "chrf": chrf,
    }
    assert text_metrics(["나는 밥을 먹다 또"], ["나는 빵을 먹다 다시"])["rouge_l"] == 0.5


@pytest.mark.parametrize(
    "content",
    [
        "ID,Target,Source\n1,out one,in one\n2,out two,in two\n",
        "in one\tout one\nin two\tout two\n",
        '{"원문": "in one", "요약": "out one"}\n{"원문": "in two", "요약": "out two"}',
        '{"id": 1, "q": "in one", "a": "out one"}\n{"id": 2, "q": "in two", "a": "out two"}',
    ],
)
def test_source_and_target_are_found_by_name_or_order(tmp_path, content):
    (tmp_path / "data").write_text(content, encoding="utf-8")
    inputs = open_inputs(str(tmp_path / "data"), "mapping", DataSettings(), target="class")
    assert [(item.text, *item.label) for item in inputs] == [
        ("in one", "out one"),
        ("in two", "out two"),
    ]
    again = open_inputs(str(tmp_path / "data"), "mapping", DataSettings(), trained=inputs.columns)
    assert [item.text for item in again] == ["in one", "in two"]
