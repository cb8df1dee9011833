"""Labels leave the reader as names, in the model's order."""

import json

import pyarrow
import pyarrow.parquet
import pytest

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.labelled.sources import open_inputs


def write(path, feature, **columns):
    stated = json.dumps({"info": {"features": {"label": feature}}})
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata={"huggingface": stated}), path)


def labels(source, form="text", target="class"):
    inputs = open_inputs(str(source), form, DataSettings(), target=target)
    return inputs.label_names, [item.label for item in inputs]


@pytest.mark.parametrize(("low", "high", "new"), [("neg", "pos", "odd"), ("1", "2", "0")])
def test_each_file_s_numbers_go_through_its_own_names(tmp_path, low, high, new):
    write(tmp_path / "a", {"names": [low, high]}, text=["so good", "so so"], label=[1, -1])
    write(tmp_path / "b", {"names": [high, new, low]}, text=["so good"], label=[0])
    assert labels(tmp_path) == ([low, high, new], [(high,), ("",), (high,)])


@pytest.mark.parametrize("wrap", [lambda names: {"feature": names}, lambda names: [names]])
def test_lists_of_tags_and_of_labels_are_named_too(tmp_path, wrap):
    write(tmp_path / "a", wrap({"names": ["O", "B-PER"]}), tokens=[["Ann", "ran"]], label=[[1, 0]])
    assert labels(tmp_path / "a", "tokens")[1] == [("B-PER", "O")]
    write(tmp_path / "b", wrap({"names": ["x", "y"]}), text=["so good"], label=[[1]])
    assert labels(tmp_path / "b")[1] == [('["y"]',)]


@pytest.mark.parametrize(("names", "value"), [(["poor", "fine"], "1"), (["4", "5"], "5")])
def test_a_class_is_a_number_by_its_name_or_else_by_its_place(tmp_path, names, value):
    write(tmp_path / "a", {"names": names}, text=["so good"], label=[1])
    assert labels(tmp_path, target="number")[1] == [(value,)]


def test_a_class_without_a_name_is_refused(tmp_path):
    write(tmp_path / "a", {"names": ["neg", "pos"]}, text=["so good"], label=[2])
    with pytest.raises(UserError, match="line 1: class 2"):
        labels(tmp_path)


@pytest.mark.parametrize("given", [None, "bad,good", "1,2"])
def test_label_columns_meet_the_trained_ones_by_name(inputs_of, given):
    trained = {"text": "text", "label": "good,bad"}
    inputs = inputs_of("text,Bad,good\nso good,0,1\n", "text", "class", trained, label=given)
    assert [item.label for item in inputs] == [("1", "0")]


@pytest.mark.parametrize("given", ["good,ugly", "good"])
def test_other_label_columns_are_refused(inputs_of, given):
    trained = {"text": "text", "label": "good,bad"}
    with pytest.raises(UserError, match="training had good, bad"):
        inputs_of("text,good,ugly\nso good,1,0\n", "text", "class", trained, label=given)


def test_only_accepted_annotations_count_for_their_label(inputs_of):
    answers = ["accept", "reject", "ignore", "accept"]
    rows = [{"text": f"text {n}", "label": "A", "answer": x} for n, x in enumerate(answers)]
    content = "\n".join(map(json.dumps, rows))
    inputs = inputs_of(content, target="class")
    assert [item.text for item in inputs] == ["text 0", "text 3"]
    assert inputs.left_out == {
        "rejected annotations (line 2)": 1,
        "ignored annotations (line 3)": 1,
    }
    verdicts = inputs_of(content, target="class", label="answer")
    assert [item.label for item in verdicts] == [("accept",), ("reject",), ("accept",)]
    assert len(list(inputs_of(content))) == 4
