import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss

from bert_jax.model import linear_fit


def drawn(outputs, count=3000):
    """Correlated vectors far from the origin, and true logits."""
    random = np.random.default_rng(0)
    vectors = random.standard_normal((count, 20), "f") @ random.standard_normal((20, 20), "f")
    return vectors + 30, 0.1 * vectors @ random.standard_normal((20, outputs)), random


def classes_of(logits, random):
    return (logits + random.gumbel(size=logits.shape)).argmax(1)


@pytest.mark.filterwarnings("ignore")
def test_classes_are_fitted_as_well_as_by_scikit_learn():
    vectors, logits, random = drawn(4)
    classes, seen = classes_of(logits, random), slice(600)
    kernel, bias = linear_fit.fit_linear(
        vectors[seen], np.eye(4)[classes[seen]], linear_fit.softmax_loss
    )
    theirs = LogisticRegressionCV(Cs=4, cv=3, scoring="neg_log_loss").fit(
        vectors[seen] - 30, classes[seen]
    )
    expected = log_loss(classes[600:], theirs.predict_proba(vectors[600:] - 30))
    assert log_loss(classes[600:], softmax(vectors[600:] @ kernel + bias, 1)) < 1.02 * expected


def test_numbers_are_fitted_as_well_as_by_scikit_learn():
    vectors, values, random = drawn(2)
    values += random.standard_normal(values.shape)
    kernel, bias = linear_fit.fit_linear(vectors[:300], values[:300], linear_fit.squared_loss)
    guesses = vectors @ kernel + bias, RidgeCV().fit(vectors[:300], values[:300]).predict(vectors)
    ours, theirs = (np.square(guess - values)[300:].mean() for guess in guesses)
    assert ours < 1.03 * theirs


def test_a_labels_weight_multiplies_its_odds():
    vectors, logits, random = drawn(2)
    flags = random.random(logits.shape) < expit(logits)
    kernel, bias = linear_fit.fit_linear(vectors, flags * [1, 5], linear_fit.sigmoid_loss)
    assert (vectors @ kernel + bias - logits).mean(0) == pytest.approx([0, np.log(5)], abs=0.15)


def test_vectors_that_never_vary_give_the_classes_shares():
    targets = np.eye(2)[[0, 0, 0, 1] * 100]
    kernel, bias = linear_fit.fit_linear(np.ones((400, 3), "f"), targets, linear_fit.softmax_loss)
    assert softmax(kernel.sum(0) + bias) == pytest.approx([0.75, 0.25], abs=0.03)


@pytest.mark.parametrize("excess", [0.5, 3])
def test_the_temperature_undoes_a_wrong_scale(excess):
    _, logits, random = drawn(4)
    targets = np.eye(4)[classes_of(logits, random)]
    found = linear_fit.best_temperature(excess * logits, targets, linear_fit.softmax_loss)
    assert found == pytest.approx(excess, rel=0.06)


def test_twenty_right_answers_do_not_make_a_model_certain():
    targets = np.eye(2)[[0, 1] * 10]
    found = linear_fit.best_temperature(3 * targets, targets, linear_fit.softmax_loss)
    assert 0.9 < expit(3 / found) < 0.99
