import numpy as np
import pyarrow
import pytest

from bert_jax import UserError
from bert_jax.inference.arguments import to_encode, to_predict
from bert_jax.tasks import TASKS


def read(given):
    return [item.text if item.pair is None else (item.text, item.pair) for item in given.inputs]


@pytest.fixture
def head(tokenizer):
    return lambda task="classify", **columns: TASKS[task].head(tokenizer, columns=columns)


class Frame:
    """As in pandas, it iterates over the names of its columns."""

    columns = ("id", "review")

    def __iter__(self):
        return iter(self.columns)

    def __getitem__(self, name):
        return np.array({"id": ["x1", "x2"], "review": ["a", "b"]}[name], object)


@pytest.mark.parametrize(
    "texts",
    [
        Frame(),
        pyarrow.table({"Review": ["a", "b"], "text": ["c", "d"]}),
        pyarrow.array(["a", "b"]),
        np.array(["a", "b"]),
        {"id": ["x1", "x2"], "text": ["a", "b"]},
        {"id": [1, 2], "body": ["a", "b"]},
        [{"id": "x1", "review": "a"}, {"review": "b"}],
    ],
)
def test_any_container_gives_its_rows(head, texts):
    given = to_predict(texts, head(text="review"))
    assert read(given) == ["a", "b"] and not given.is_one


@pytest.mark.parametrize(
    "texts",
    [
        {"second": ["b"], "first": ["a"], "note": ["c"]},
        [{"passage": "b", "query": "a"}],
        np.array([["a", "b"]]),
    ],
)
def test_a_pair_keeps_its_order(head, texts):
    assert read(to_predict(texts, head(text="first", text_pair="second"))) == [("a", "b")]


def test_a_tuple_or_a_dict_of_strings_is_one_input(head):
    for texts, task in [(("a", "b"), "classify"), ({"context": "b", "question": "a"}, "span")]:
        given = to_predict(texts, head(task))
        assert read(given) == [("a", "b")] and given.is_one
    assert read(to_predict(("a", "b"), head("tag"))) == ["a", "b"]
    assert read(to_predict(("a", "b", "c"), head())) == ["a", "b", "c"]
    with pytest.raises(UserError, match="two texts or one pair"):
        to_encode(("a", "b"), head())


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ({"title": ["a"], "body": ["b"]}, "which of the columns title, body"),
        ({"text": ["a", float("nan")]}, "Text 1 is nan"),
        ([{"text": "a"}, {"body": "b"}], "Text 1 is {'body'"),
        ({"text": ["a", "b"], "text_pair": ["c"]}, "differ in length"),
        (3, "holds no texts"),
    ],
)
def test_what_is_unclear_is_refused(head, texts, message):
    with pytest.raises(UserError, match=message):
        read(to_predict(texts, head()))
