import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import bert_jax
from bert_jax.batch import Examples
from bert_jax.model.noise import RowKeys
from bert_jax.model.word_vectors import Objective, initial_params
from bert_jax.presets import load_settings
from bert_jax.rows.packing import pack

TOPICS = [[f"{topic}{letter}" for letter in "abcdefgh"] for topic in ("sea", "law", "음악", "art")]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    chance, path = random.Random(0), tmp_path_factory.mktemp("topics") / "corpus.txt"
    lines = [" ".join(chance.choices(chance.choice(TOPICS), k=8)) + ', "' for _ in range(3000)]
    path.write_text("\n".join([*lines, "rare seaa", "rare lawa"]), encoding="utf-8")
    return {"data.train": path, "model.hidden_size": 20, "vectors.subsample": 0.01}


@pytest.fixture(scope="module", params=["skipgram", "cbow"])
def run(request, keys, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("word2vec") / "run"
    bert_jax.fit(load_settings("word2vec", keys | {"vectors.method": request.param}), workdir)
    return workdir


def rows_of(*sentences):
    lengths = np.array(list(map(len, sentences)))
    return pack(Examples(np.concatenate(sentences).astype(np.int32), lengths, lengths, {}, {}), 64)


def descend(objective, params, batch, rate=0.1):
    keys = RowKeys.create(0, 0, np.arange(batch.rows))
    return jax.jit(objective.descend)(params, batch, keys, rate)


def test_words_of_one_topic_become_neighbours_and_rare_words_get_no_vector(run):
    model = bert_jax.load(run)
    for words in TOPICS:
        assert {word for word, _ in model.nearest(words[0], 7)} == set(words[1:])
    assert "rare" not in model and len(model.words) == 34
    with pytest.raises(bert_jax.UserError, match="'rare' has no vector"):
        model.vector("rare")


def test_gensim_reads_the_file_and_gives_our_answers(run, run_card):
    pytest.importorskip("gensim")
    ours, theirs = bert_jax.load(run), run_card(run / "model")["vectors"]
    assert theirs.index_to_key == ours.words
    np.testing.assert_array_equal(theirs.vectors, ours.vectors)
    for found, expected in (
        (ours.nearest("음악a", 12), theirs.most_similar("음악a", topn=12)),
        (ours.analogy("seaa", "lawb", "seac"), theirs.most_similar(["lawb", "seac"], ["seaa"])),
    ):
        assert dict(found) == pytest.approx(dict(expected), abs=1e-5)
        assert found[0][0] == expected[0][0]
    assert ours.similarity("seaa", "arta") == pytest.approx(theirs.similarity("seaa", "arta"), 1e-4)
    mean = theirs.get_mean_vector(["seaa", "rare", "artb", ","], pre_normalize=False)
    np.testing.assert_allclose(ours.embed(["seaa rare artb,", "rare"]), [mean, 0 * mean], atol=1e-6)
    np.testing.assert_array_equal(ours.embed("seaa artb", "max"), theirs[["seaa", "artb"]].max(0))


def test_every_verb_takes_the_vectors(run, keys, command, tmp_path):
    (tmp_path / "in.txt").write_text("seaa\nunknown\n")
    command("export", run, "--output", tmp_path / "copy")
    first, second = command("predict", tmp_path / "copy", tmp_path / "in.txt").out.splitlines()
    assert json.loads(first)["nearest"][0]["word"] in TOPICS[0]
    assert json.loads(second) == {"nearest": []}
    command("embed", run, tmp_path / "in.txt", "--output", tmp_path / "x.npy")
    step = json.loads((run / "summary.json").read_text())["steps"]
    vector = bert_jax.load(run, step=step).vector("seaa")
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy")[0], vector)
    untrained = 6 * np.log(2)
    assert (
        0 < json.loads(command("evaluate", run, keys["data.train"]).out)["loss"] < 0.7 * untrained
    )


@pytest.mark.parametrize("lost", [1, 5, 300])
def test_a_cut_off_file_is_refused(run, tmp_path, lost):
    path = shutil.copytree(run / "model", tmp_path / "model") / "vectors.txt"
    path.write_bytes(path.read_bytes()[:-lost])
    with pytest.raises(bert_jax.UserError, match="cut off"):
        bert_jax.load(path.parent)


@pytest.mark.parametrize("cbow", [False, True])
def test_an_update_is_that_of_the_papers_rule_and_touches_no_other_row(cbow, monkeypatch):
    """With a window of 1 and one possible noise word, nothing is left to chance."""
    monkeypatch.setattr("bert_jax.model.word_vectors._MOST_PUSH", 10**6)
    params, noise = initial_params(np.ones(2000), 6, 0, 0), 1999
    params["contexts"]["noise"] = np.uint32(2**32 - 1) * (np.arange(2000) == noise)
    words, contexts = np.random.default_rng(0).standard_normal((2, 2000, 6), np.float32)
    params["words"]["table"], params["contexts"]["table"] = words, contexts
    sentences = [list(range(1, 41)), [50], [60, 61, 60], list(range(100, 150))]
    moved_words, moved_contexts, loss = words.copy(), contexts.copy(), 0
    for sentence in sentences:
        for place, centre in enumerate(sentence):
            near = sentence[max(0, place - 1) : place] + sentence[place + 1 : place + 2]
            cases = [(near, centre)] * bool(near) if cbow else [([centre], w) for w in near]
            for inputs, target in cases:
                hidden = words[inputs].mean(0)
                for output, label in [(target, 1), *[(noise, 0)] * 3]:
                    chance = 1 / (1 + np.exp(-hidden @ contexts[output]))
                    loss -= np.log(chance if label else 1 - chance)
                    np.add.at(moved_words, inputs, 0.1 * (label - chance) * contexts[output])
                    moved_contexts[output] += 0.1 * (label - chance) * hidden
    after, (total, _) = descend(Objective(cbow, 1, 3), params, rows_of(*sentences))
    assert total == pytest.approx(loss, 1e-4)
    np.testing.assert_allclose(after["words"]["table"], moved_words, atol=1e-4)
    np.testing.assert_allclose(after["contexts"]["table"], moved_contexts, atol=1e-4)
    np.testing.assert_array_equal(after["contexts"]["table"][150:noise], contexts[150:noise])


def test_windows_shrink_at_random_close_up_over_dropped_words_and_stay_in_their_sentence():
    params = initial_params(np.array([0, 1, 1]), 4, 0, 0)

    def pairs(*sentences):
        return descend(Objective(False, 5, 1), params, rows_of(*sentences))[1][1]

    assert pairs(*[[1]] * 500) == 0
    assert pairs(*[[1, *[0] * 9, 2]] * 500) == 1000
    # Neighbours always count, and those two apart in 4 of 5 windows.
    assert pairs(*[[1, 2, 1]] * 3000) / 3000 == pytest.approx(4 + 2 * 0.8, abs=0.03)


def test_subsampling_and_noise_follow_gensims_tables():
    gensim = pytest.importorskip("gensim")
    counts = np.array([50_000, 9000, 700, 80, 5])
    theirs = gensim.models.Word2Vec(sample=1e-3)
    theirs.build_vocab_from_freq({str(i): int(count) for i, count in enumerate(counts)})
    ours = initial_params(counts, 4, 1e-3, 0)["contexts"]
    np.testing.assert_allclose(ours["keep"], theirs.wv.expandos["sample_int"] / 2**32, 1e-5)
    np.testing.assert_allclose(ours["noise"] / 2**32, theirs.cum_table / 2**31, 1e-6)


def test_a_run_resumes_to_the_vectors_of_an_unbroken_one(keys, tmp_path):
    settings = load_settings("word2vec", keys | {"train.steps": 40, "train.checkpoint_every": 20})
    bert_jax.fit(settings, tmp_path)
    unbroken = (tmp_path / "model/vectors.txt").read_bytes()
    for name in ("model", "checkpoints/40"):
        shutil.rmtree(tmp_path / name)
    bert_jax.fit(settings, tmp_path)
    assert (tmp_path / "model/vectors.txt").read_bytes() == unbroken


def test_vectors_of_pieces_start_an_encoders_table(toy_keys, corpus_file, tmp_path):
    keys = {"data.train": corpus_file, "vocab.kind": "bpe", "vocab.size": 600}
    bert_jax.fit(load_settings("word2vec", keys | {"model.hidden_size": 16}), tmp_path / "w")
    keys = {"init_vectors": tmp_path / "w", "train.steps": 1, "train.learning_rate": 0}
    bert_jax.fit(load_settings("pretrain", toy_keys | keys), tmp_path / "p")
    static, encoder = bert_jax.load(tmp_path / "w"), bert_jax.load(tmp_path / "p")
    assert static.tokenizer.fingerprint == encoder.tokenizer.fingerprint
    from scipy.spatial.distance import pdist

    table = encoder._bundle.params["encoder"]["embeddings"]["tokens"]
    rows = table[[encoder.tokenizer.token_to_id(word) for word in static.words]]
    assert np.corrcoef(pdist(rows), np.sqrt(pdist(static.vectors, "cosine")))[0, 1] > 0.9
    with pytest.raises(bert_jax.UserError, match="Give it as init_vectors"):
        bert_jax.fit(load_settings("pretrain", toy_keys | {"init_from": tmp_path / "w"}), tmp_path)


def test_keys_that_only_an_encoder_has_are_refused(keys, tmp_path):
    with pytest.raises(bert_jax.UserError, match=r"train\.optimizer=adamw would have no effect"):
        bert_jax.fit(load_settings("word2vec", keys | {"train.optimizer": "adamw"}), tmp_path)


@pytest.mark.slow
def test_the_example_finds_one_static_vector_and_two_senses_in_context(hub, tmp_path):
    script = Path(__file__).parents[2] / "docs/examples/bank.py"
    flags = "--model", hub("sentence-transformers/all-MiniLM-L6-v2"), "--output", tmp_path / "x.png"
    static, contextual = subprocess.check_output([sys.executable, script, *flags]).splitlines()
    assert static.count(b"1.00") == 2 and (tmp_path / "x.png").stat().st_size
    assert float(contextual.split()[2]) > float(contextual.split()[6]) + 0.1


def test_wide_windows_many_negatives_and_a_high_rate_still_train(keys, tmp_path):
    wide = {"vectors.window": 15, "vectors.negatives": 15, "train.learning_rate": 0.05}
    bert_jax.fit(load_settings("word2vec", keys | wide), tmp_path)
    assert bert_jax.load(tmp_path).nearest("seaa", 1)[0][0] in TOPICS[0]


def test_the_held_out_loss_does_not_depend_on_how_rows_are_batched(run, keys, monkeypatch):
    loss = bert_jax.load(run).evaluate(keys["data.train"])["loss"]
    monkeypatch.setattr("bert_jax.devices.hardware.inference_rows", lambda length: 3)
    assert bert_jax.load(run).evaluate(keys["data.train"])["loss"] == pytest.approx(loss, 1e-5)


@pytest.mark.parametrize("method", ["skipgram", "cbow"])
def test_a_burst_of_one_rare_word_does_not_blow_the_vectors_up(documents, tmp_path, method):
    bursts = [f"ha{number % 9} " * 120 for number in range(18)]
    (tmp_path / "a.txt").write_text("\n".join([*documents * 4, *bursts]))
    keys = {"data.train": tmp_path / "a.txt", "vectors.method": method, "vectors.subsample": 0}
    bert_jax.fit(load_settings("word2vec", keys), tmp_path / "run")
    assert np.linalg.norm(bert_jax.load(tmp_path / "run").vectors, axis=1).max() < 20
