import numpy as np
import pytest
from scipy import stats
from seqeval.metrics import classification_report
from sklearn import metrics as sk

from bert_jax.tasks.common import metrics
from bert_jax.tasks.common.baselines import figures
from bert_jax.training.best import Best
from bert_jax.training.writers import describe_metrics

TAGS = ["O", *(f"{mark}-{kind}" for mark in "BIES" for kind in ("PER", "creative-work"))]


@pytest.mark.parametrize(("classes", "average"), [(2, "binary"), (5, "macro")])
def test_classification_equals_scikit_learn(classes, average):
    random = np.random.default_rng(0)
    true, chances = random.integers(classes, size=300), random.dirichlet(np.ones(classes), 300)
    labels, guess = list("01234")[:classes], chances.argmax(1)
    ours = metrics.classification_metrics(true, chances, labels)
    expected = sk.precision_recall_fscore_support(true, guess, average=average)[:3]
    assert (ours["precision"], ours["recall"], ours["f1"]) == pytest.approx(expected)
    assert ours["accuracy"] == sk.accuracy_score(true, guess)
    assert ours["macro_f1"] == pytest.approx(sk.f1_score(true, guess, average="macro"))
    scores = chances[:, 1] if classes == 2 else chances
    assert ours["auc"] == pytest.approx(sk.roc_auc_score(true, scores, multi_class="ovr"))
    per_class = [ours["per_class"][label]["f1"] for label in labels]
    assert per_class == pytest.approx(sk.f1_score(true, guess, average=None))
    assert ours["confusion"]["0"]["1"] == ((true == 0) & (guess == 1)).sum()


def test_several_labels_at_once_equal_scikit_learn():
    random = np.random.default_rng(0)
    true, chances = random.random((300, 3)) < 0.3, random.random((300, 3))
    ours = metrics.classification_metrics(true, chances, "abc")
    assert ours["accuracy"] == sk.accuracy_score(true, chances > 0.5)
    assert ours["auc"] == pytest.approx(sk.roc_auc_score(true, chances))
    for average in ("macro", "micro"):
        assert ours[f"{average}_f1"] == pytest.approx(
            sk.f1_score(true, chances > 0.5, average=average)
        )


def test_regression_equals_scipy_and_what_is_undefined_is_left_out():
    true, guess = np.random.default_rng(0).normal(size=(2, 100, 2)).round(1)
    assert metrics.regression_metrics(true, guess, "ab")["per_target"]["b"] == pytest.approx(
        {
            "rmse": sk.root_mean_squared_error(true[:, 1], guess[:, 1]),
            "pearson": np.corrcoef(true[:, 1], guess[:, 1])[0, 1],
            "spearman": stats.spearmanr(true[:, 1], guess[:, 1]).statistic,
        }
    )
    assert list(metrics.regression_metrics(true[:, :1], 0 * guess[:, :1], "a")) == [
        "rmse",
        "intervals",
    ]


def test_entity_scores_equal_seqeval_and_plain_tags_have_only_accuracy():
    true, guess = np.random.default_rng(0).choice(TAGS[:5], (2, 80, 6)).tolist()
    ours = metrics.tagging_metrics(true, guess, TAGS)
    expected = classification_report(true, guess, output_dict=True)
    for scores, name in ((ours, "micro avg"), (ours["per_type"]["creative-work"], "creative-work")):
        assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx(
            list(expected[name].values())[:3]
        )
    assert figures(
        metrics.tagging_metrics([["NOUN", "INTJ"]], [["NOUN", "NOUN"]], ["NOUN", "INTJ"])
    ) == {"accuracy": 0.5}


@pytest.mark.parametrize(
    ("answers", "guess", "exact", "f1"),
    [
        (["The Denver Broncos"], "denver broncos!", 1, 1),
        (["Denver Broncos", "Broncos"], "the mighty Broncos", 0, 2 / 3),
        (["a b b c"], "b d", 0, 0.4),
        ([], "", 1, 1),
        ([], "Denver", 0, 0),
        (["Denver"], "", 0, 0),
    ],
)
def test_answers_are_scored_by_squads_rules(answers, guess, exact, f1):
    assert figures(metrics.answer_metrics([answers], [guess])) == pytest.approx(
        {"exact_match": exact, "f1": f1}
    )


@pytest.mark.parametrize(
    ("context", "answer", "guess", "exact", "f1"),
    [
        ("시인은 노래를 지었다.", "겨울 노래", "《겨울 노래》", 1, 1),
        ("시인은 노래를 지었다.", "겨울 노래", "겨울 노래를", 0, 8 / 9),
        ("시인은 노래를 지었다.", "1950", "1951", 0, 3 / 4),
        ("他在北京大学读书。", "北京大学", "“北京大学”。", 1, 1),
        ("他在北京大学读书。", "北京大学", "北京", 0, 2 / 3),
        ("彼はタワーを見た。", "Sky タワー", "タワー", 0, 6 / 7),
        ("เขากินข้าว", "กินข้าว", "ข้าว", 0, 3 / 4),
        ("Он прочёл роман.", "Тихий Дон", "«Тихий Дон»", 1, 1),
        ("The dish is called kimchi (김치) in the south.", "김치", "김", 0, 0),
        ("It ran for the years 1990–95.", "1990–95", "199095", 0, 0),
    ],
)
def test_answers_are_scored_by_the_rule_of_their_language(context, answer, guess, exact, f1):
    assert figures(metrics.answer_metrics([[answer]], [guess], [context])) == pytest.approx(
        {"exact_match": exact, "f1": f1}
    )


@pytest.mark.parametrize(
    ("true", "guess", "score"),
    [
        ("दिन", "दान", 0),
        ("यह किताब है।", "यह किताब थी", 2 / 3),
        ("我喜欢读书。", "我喜欢书", 8 / 9),
        ("ねこが好き", "ねこが好", 8 / 9),
        ("กินข้าว", "กันข้าว", 4 / 5),
        ("用GPU训练", "用CPU训练", 3 / 4),
    ],
)
def test_rouge_counts_marks_and_characters_of_any_script(true, guess, score):
    assert metrics.text_metrics([true], [guess])["rouge_l"] == pytest.approx(score)


@pytest.mark.parametrize(
    ("labels", "counts", "positive"),
    [
        (("fraud", "legit"), (5, 95), "fraud"),
        (("ham", "spam"), (90, 10), "spam"),
        (("0", "1"), (5, 95), "1"),
        (("1", "2"), (5, 95), "2"),
        (("Yes", "No"), (95, 5), "Yes"),
        (("hate", "not_hate"), (95, 5), "hate"),
        (("LABEL_0", "LABEL_1"), (), "LABEL_1"),
        (("cat", "dog"), (), "cat"),
    ],
)
def test_the_positive_class_is_named_and_is_the_rarer_where_names_do_not_say(
    labels, counts, positive
):
    true, guess = np.array([0, 0, 1, 1, 1]), np.array([0, 1, 1, 1, 1])
    scores = metrics.classification_metrics(true, np.eye(2)[guess], labels, counts)
    recall = sk.recall_score(true, guess, pos_label=labels.index(positive))
    assert (scores["positive"], scores["recall"]) == (positive, recall)
    assert f"recall ({positive}) {recall:.4f}" in describe_metrics(scores)


def test_ties_go_by_loss_and_an_undefined_metric_ranks_last():
    best, steps = Best("pearson"), []
    history = [(0.9, None), (0.8, None), (0.95, -0.2), (0.1, None), (0.7, -0.2), (0.75, -0.2)]
    for step, (loss, pearson) in enumerate(history):
        best = best.considering(
            step, {"loss": loss} | ({"pearson": pearson} if pearson else {}), {}
        )
        steps.append(best.step)
    assert steps == [0, 1, 2, 2, 4, 4]
