import numpy as np
import pytest
from scipy import stats
from seqeval.metrics import classification_report
from sklearn import metrics as sk

from bert_jax.tasks import metrics

TAGS = ["O", *(f"{mark}-{kind}" for mark in "BIES" for kind in ("PER", "creative-work"))]


@pytest.mark.parametrize(("classes", "average"), [(2, "binary"), (5, "macro")])
def test_classification_equals_scikit_learn(classes, average):
    random = np.random.default_rng(0)
    true, chances = random.integers(classes, size=300), random.dirichlet(np.ones(classes), 300)
    labels, guess = list("abcde")[:classes], chances.argmax(1)
    ours = metrics.classification_metrics(true, chances, labels)
    expected = sk.precision_recall_fscore_support(true, guess, average=average)[:3]
    assert (ours["precision"], ours["recall"], ours["f1"]) == pytest.approx(expected)
    assert ours["accuracy"] == sk.accuracy_score(true, guess)
    assert ours["macro_f1"] == pytest.approx(sk.f1_score(true, guess, average="macro"))
    scores = chances[:, 1] if classes == 2 else chances
    assert ours["auc"] == pytest.approx(sk.roc_auc_score(true, scores, multi_class="ovr"))
    per_class = [ours["per_class"][label]["f1"] for label in labels]
    assert per_class == pytest.approx(sk.f1_score(true, guess, average=None))
    assert ours["confusion"]["a"]["b"] == ((true == 0) & (guess == 1)).sum()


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
    assert list(metrics.regression_metrics(true[:, :1], 0 * guess[:, :1], "a")) == ["rmse"]


def test_entity_scores_equal_seqeval_and_plain_tags_have_only_accuracy():
    true, guess = np.random.default_rng(0).choice(TAGS[:5], (2, 80, 6)).tolist()
    ours = metrics.tagging_metrics(true, guess, TAGS)
    expected = classification_report(true, guess, output_dict=True)
    for scores, name in ((ours, "micro avg"), (ours["per_type"]["creative-work"], "creative-work")):
        assert (scores["precision"], scores["recall"], scores["f1"]) == pytest.approx(
            list(expected[name].values())[:3]
        )
    assert metrics.tagging_metrics([["NOUN", "INTJ"]], [["NOUN", "NOUN"]], ["NOUN", "INTJ"]) == {
        "accuracy": 0.5
    }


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
    assert metrics.answer_metrics([answers], [guess]) == pytest.approx(
        {"exact_match": exact, "f1": f1}
    )
