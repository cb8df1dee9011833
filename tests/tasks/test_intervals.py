import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from bert_jax.tasks.common import intervals, metrics


def ends(interval):
    return interval["low"], interval["high"]


def bootstrapped(statistic, *columns):
    options = {"paired": True, "vectorized": False, "method": "percentile", "n_resamples": 300}
    return stats.bootstrap(columns, statistic, random_state=0, **options).confidence_interval


@pytest.mark.parametrize(("right", "count"), [(0, 5), (13, 20), (60, 60), (930, 1000)])
def test_a_share_has_wilsons_interval(right, count):
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert ends(intervals.of_share(right, count)) == pytest.approx(expected, abs=1e-4)


def test_macro_f1_has_scipys_bootstrap_interval():
    random = np.random.default_rng(0)
    true = random.choice(3, 700, p=[0.7, 0.2, 0.1])
    scores = np.eye(3)[true] + 0.6 * random.standard_normal((700, 3))
    found = metrics.classification_metrics(true, scores, "abc")["intervals"]["macro_f1"]
    expected = bootstrapped(lambda *x: f1_score(*x, average="macro"), true, scores.argmax(1))
    assert ends(found) == pytest.approx(expected, abs=0.01)


def test_regression_has_scipys_bootstrap_intervals():
    true, noise = np.random.default_rng(0).standard_normal((2, 400))
    guess = true + 2 * noise
    found = metrics.regression_metrics(true[:, None], guess[:, None], "a")["intervals"]
    expected = bootstrapped(lambda *x: stats.spearmanr(*x).statistic, true, guess)
    assert ends(found["spearman"]) == pytest.approx(expected, abs=0.025)
    expected = bootstrapped(lambda a, b: np.square(a - b).mean() ** 0.5, true, guess)
    assert ends(found["rmse"]) == pytest.approx(expected, abs=0.04)


def test_thresholds_nearly_reach_each_labels_best_f1():
    random = np.random.default_rng(0)
    chances = random.beta([0.3, 0.5, 0.1], [3, 9, 0.2], (5000, 3))
    true = random.random(chances.shape) < chances
    found = f1_score(true, chances > metrics.best_thresholds(chances, true), average=None)
    tried = [f1_score(true, chances > x, average=None) for x in np.linspace(0.05, 0.9, 18)]
    assert found == pytest.approx(np.max(tried, 0), abs=0.02)
