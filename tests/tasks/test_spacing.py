import json
import random
import unicodedata

import numpy as np
import pytest
import seqeval.metrics
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score

import bert_jax
from bert_jax.readers.inputs import Input
from bert_jax.tasks.common.metrics import spacing_metrics
from bert_jax.tasks.spacing import Spacer
from bert_jax.text.importers import load_tokenizer

WORDS = ["아버지가", "방에", "들어가신다", "가방을", "든다", "我们", "喜欢", "学习"]
TOY = {"init_from": None, "train.learning_rate": None, "model.num_hidden_layers": 1}


def lines(count, seed=0, longest=8):
    chance = random.Random(seed)
    return [" ".join(chance.choices(WORDS, k=chance.randint(1, longest))) for _ in range(count)]


@pytest.fixture(scope="module")
def trained(fine_tune, tmp_path_factory):
    noisy = tmp_path_factory.mktemp("noisy") / "a.txt"
    noisy.write_text("\n".join(line.replace(" ", "") for line in lines(900, 1)), encoding="utf-8")
    workdir, summary = fine_tune(
        "spacing", "\n".join(lines(500, longest=25)), **TOY, data__noisy=noisy
    )
    return bert_jax.load(workdir, "float32"), workdir, summary


@pytest.mark.slow
def test_it_learns_korean_and_chinese_without_the_habits_of_noisy_text(trained):
    model, _, summary = trained
    assert summary["eval"]["boundary_f1"] > 0.99
    assert model.predict(["아버지가방에들어가신다", "我们喜 欢学习", ""]) == [
        "아버지가 방에 들어가신다",
        "我们 喜欢 学习",
        "",
    ]
    assert model.predict("我们喜 欢学习", keep_spaces=True) == "我们 喜 欢 学习"


def test_long_and_decomposed_lines(trained):
    text = " ".join(lines(300, 2))
    assert trained[0].predict(text.replace(" ", "")) == text
    decomposed = unicodedata.normalize("NFD", "가방을 든다")
    assert trained[0].predict(decomposed.replace(" ", "")) == decomposed


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(st.text(st.characters() | st.sampled_from(" ㅋ방\ud800")), st.integers(1, 40)),
        max_size=3,
    )
)
def test_output_without_spaces_equals_input_without_spaces(trained, parts):
    texts = [text * times for text, times in parts]
    spaced = trained[0].predict(texts)
    assert [text.replace(" ", "") for text in spaced] == [text.replace(" ", "") for text in texts]


def test_the_commands_give_plain_lines_and_scores(trained, command, tmp_path):
    (tmp_path / "a.txt").write_text("가방을든다\n\n방 에 든다\n", encoding="utf-8")
    assert command("predict", trained[1], tmp_path / "a.txt").out == "가방을 든다\n\n방에 든다\n"
    scores = json.loads(command("evaluate", trained[1], tmp_path / "a.txt").out)
    assert (scores["examples"], scores["exact_match"], scores["boundary_f1"]) == (2, 0, 0.5)


def test_the_export_is_a_stock_tagger(trained):
    folder = trained[1] / "model"
    _, report = transformers.BertForTokenClassification.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values())


def test_words_of_a_script_that_it_hardly_saw_keep_their_spacing(trained):
    foreign = ["Los Angeles Daily", "U.S. Tom & Jerry", "me.you@mail.example", "Windows 10", "iPod"]
    for words, spaced in zip(
        foreign, trained[0].predict([f"방에 {x} 가방 을든다" for x in foreign]), strict=True
    ):
        assert f" {words}" in spaced and spaced.endswith("가방을 든다")


@pytest.mark.parametrize("vocabulary", ["kobert", "bert_tfrecord/vocab.txt"])
def test_no_token_form_gives_a_boundary_away(shared_data, vocabulary):
    task = Spacer(load_tokenizer(shared_data / vocabulary))
    spaced, bare = (
        task.featurize([Input(text)]).examples for text in ("이 방 is big", "이방isbig")
    )
    assert spaced.ids.tolist() == bare.ids.tolist() and len(bare.ids) == 7 + 2


@pytest.mark.slow
@pytest.mark.parametrize("start", ["kobert", "google-bert/bert-base-multilingual-cased"])
def test_it_fine_tunes_from_a_pretrained_model(fine_tune, kobert_folder, hub, start):
    keys = (
        {"init_from": kobert_folder, "train.steps": 600}
        if start == "kobert"
        else {"init_from": hub(start), "train.steps": 30, "train.learning_rate": 1e-4}
    )
    _, summary = fine_tune("spacing_kobert", "\n".join(lines(300)), train__batch_size=8, **keys)
    assert summary["eval"]["boundary_f1"] > 0.85


def test_metrics_equal_seqeval_and_scikit_learn():
    true, guessed = np.random.default_rng(0).random((2, 50, 12)) < 0.4
    true[:, 0] = guessed[:, 0] = True
    guessed[:5] = true[:5]
    texts = [
        ["".join(" x" if begins else "x" for begins in row) for row in side]
        for side in (true, guessed)
    ]
    ours = spacing_metrics(*texts)
    tags = [np.where(side, "B-word", "I-word").tolist() for side in (true, guessed)]
    assert ours["f1"] == pytest.approx(seqeval.metrics.f1_score(*tags))
    assert ours["boundary_f1"] == pytest.approx(
        f1_score(true[:, 1:].ravel(), guessed[:, 1:].ravel())
    )
    assert ours["exact_match"] == 0.1
