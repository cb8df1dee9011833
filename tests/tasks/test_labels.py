"""From label cells in files to the model's own names. Nothing here is trained."""

import csv
import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bert_jax import UserError
from bert_jax.config import DataSettings
from bert_jax.model.config import ModelConfig
from bert_jax.presets import load_settings
from bert_jax.readers.inputs import Input
from bert_jax.rows.shards import Dataset, Shards
from bert_jax.tasks import export_of, task_named
from bert_jax.tasks.classify import Classifier
from bert_jax.tasks.labels.classes import Classes
from bert_jax.tasks.regress import Regressor
from bert_jax.tasks.tag import Tagger, TagScorer

CONFIG = ModelConfig(vocab_size=600)
STARS = ("1", "2", "3", "4", "5")


@pytest.fixture
def write(tmp_path):
    """Writes a table with a row for each label, or tuple of labels, and returns its path."""

    def write(cells, header="label"):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.csv"
        with path.open("w", newline="", encoding="utf-8") as file:
            rows = (cell if isinstance(cell, tuple) else [cell] for cell in cells)
            csv.writer(file).writerow(["text", *header.split(",")])
            csv.writer(file).writerows([f"text number {n}", *row] for n, row in enumerate(rows))
        return str(path)

    return write


@pytest.fixture
def prepare(tokenizer):
    """The dataset that training on a source would start from."""

    def prepare(source, name="classify", **keys):
        keys = {f"data.{key}": value for key, value in keys.items()}
        settings = load_settings(name, keys | {"data.train": source, "model.hidden_size": 64})
        head, splits = task_named(name).reader.open(settings, CONFIG).featurize(tokenizer)
        shards = {split: Shards.in_memory(splits[split], tokenizer) for split in splits}
        return Dataset(tokenizer, json.loads(json.dumps(head.details)), shards)

    return prepare


@pytest.fixture
def fit(prepare, tokenizer):
    """The head as a saved model would hold it."""

    def fit(source, name="classify", **keys):
        return task_named(name).head.from_details(tokenizer, prepare(source, name, **keys).details)

    return fit


def counts(head):
    return dict(zip(head.classes.labels, head.classes.label_counts, strict=True))


def reader(head):
    return task_named(head.name).reader(head)


def inherited(head, earlier, given, width):
    objective = task_named(head.name).objective(head)
    return objective.inherited("classifier", earlier, given, layer(*[0] * width))


def read(head, source, **keys):
    """The target of each row that `evaluate` scores."""
    (chunk,) = reader(head).read(source, DataSettings(**keys), CONFIG)
    return head.targets(chunk.inputs).tolist()


def with_class_names(path, names, numbers):
    features = {"label": {"_type": "ClassLabel", "names": names}}
    table = pa.table({"text": [f"some text {n}" for n in range(len(numbers))], "label": numbers})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path)
    return str(path)


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["0", "0.0", "1.0", "1"], {}, {"0": 20, "1": 20}),
        (["1.1", "1.10"], {}, {"1.1": 10, "1.10": 10}),
        ("01234", {"label_names": "1,2,3,4,5"}, dict.fromkeys(STARS, 10)),
        ("12345", {"label_names": "1,2,3,4,5"}, dict.fromkeys(STARS, 10)),
        (["0.0", "1.0", "1.0"], {"label_names": "bad,good"}, {"bad": 10, "good": 20}),
        (["a", "b"] * 4 + ["-", "N/A", ""], {}, {"a": 40, "b": 40}),
        (["+"] * 8 + ["-"], {}, {"+": 80, "-": 10}),
        (["-1", "0", "1"], {}, {"-1": 10, "0": 10, "1": 10}),
        (["1"] * 9 + ["-1"], {}, {"-1": 10, "1": 90}),
        (["0", "1", "2", "-1.0"], {"no_label": "-1"}, dict.fromkeys("012", 10)),
        (["0", "2", "-1", "-"], {"no_label": "none"}, dict.fromkeys(["-1", "0", "2", "-"], 10)),
        (["Arts, Culture", "Arts", "Food"], {}, {"Arts": 10, "Arts, Culture": 10, "Food": 10}),
        (["[Bug]", "[Idea]"], {}, {"[Bug]": 10, "[Idea]": 10}),
        (["No, a", "Yes, a"], {"multi_label": False}, {"No, a": 10, "Yes, a": 10}),
        (["[1, 0]", "[0, 1]", "[0, 1]"], {"multi_label": False}, {"0": 10, "1": 20}),
    ],
)
def test_the_classes_that_cells_give(fit, write, cells, keys, expected):
    head = fit(write([*cells] * 10), **keys)
    assert counts(head) == expected and not head.multi_label


@pytest.mark.parametrize(
    ("cells", "keys", "expected"),
    [
        (["a,b", "b, a", "c"], {}, {"a": 2, "b": 2, "c": 1}),
        (["a|b, c", "b, c", "a", "d|a"], {}, {"a": 3, "b, c": 2, "d": 1}),
        (["a;b", "b,a", "a", "b"], {}, {"a": 3, "b": 3}),
        (["['a' 'b']", "['b']"], {}, {"a": 1, "b": 2}),
        (["{'a', 'b'}", "('b',)"], {}, {"a": 1, "b": 2}),
        (["[0, 1]", "[1]", "[2]"], {}, {"0": 1, "1": 2, "2": 1}),
        (["[0, 1, 1, 0]", "[1, 1, 0, 0]"], {}, {"0": 1, "1": 2, "2": 1, "3": 0}),
        (["[0. 1. 1.]", "[1. 1. 0.]", ""], {}, {"0": 1, "1": 2, "2": 1}),
        (["[true, false]", "[true, true]"], {"label_names": "x,y"}, {"x": 2, "y": 1}),
        (["0 1 1", "0 1 0"], {"label_names": "1,2,3"}, {"1": 0, "2": 2, "3": 1}),
    ],
)
def test_the_labels_that_lists_give(fit, write, cells, keys, expected):
    head = fit(write(cells * 10), **keys)
    assert head.multi_label and counts(head) == {x: 10 * n for x, n in expected.items()}


@pytest.mark.parametrize(
    ("cells", "keys", "message"),
    [
        ([*"012" * 3, "-1"], {}, r"line 11: the label '-1'.*no_label=-1 .*no_label=none"),
        ([*"01" * 5, "-1", "?"], {}, r"no_label=-1,\? "),
        (["a", "b"] * 5 + ["NULL"], {}, "no_label=NULL"),
        (["a", "b", "-"], {}, "no_label=- "),
        (["spam"] * 9 + ["-"], {}, "no_label=- "),
        (["a,b", "b", "a", ""], {}, r"line 5: a blank label.*no_label=blank"),
        (["No", "Yes, partly", "No, solved", "Yes, solved"], {}, "line 3: .*multi_label=false"),
        (["Yes", "No", "Yes, partly", "No, partly"], {}, "multi_label=false"),
        (["[0, 1, 1]", "[1, 0, 0]", "[1, 0]"], {}, "line 4: 2 flags, where other rows have 3"),
        (["[0.2, 0.8]", "[0.5, 0.5]"], {}, "line 2: .*lists scores"),
        ("1234", {"label_names": "1,2,3,4,5"}, "'1' may be the name of a label, or the number"),
        ("012345", {"label_names": "1,2,3,4,5"}, "'0' is not one of"),
        ("01", {"label_names": "a,b,a"}, "'a' twice"),
    ],
)
def test_a_close_call_is_refused(fit, write, cells, keys, message):
    with pytest.raises(UserError, match=message):
        fit(write([*cells] * 10), **keys)


@pytest.mark.parametrize(("no_label", "rows"), [("blank", 3), ("none", 4)])
def test_what_a_blank_means_is_remembered(fit, write, no_label, rows):
    cells = ["a,b", "b", "a", ""]
    head = fit(write(cells * 10), no_label=no_label)
    assert read(head, write(cells)) == [[1, 1], [0, 1], [1, 0], [0, 0]][:rows]
    assert len(read(head, write(cells), no_label="blank")) == 3


def test_a_blank_beside_written_out_absence_is_unlabelled(fit, write):
    assert fit(write(['["a"]', '["b"]', "[]", ""] * 10)).labelled_rows == 30
    flags = write([("1", "0"), ("0", "0"), ("", "")] * 10, "a,b")
    assert fit(flags, label="a,b").labelled_rows == 20
    with pytest.raises(UserError, match="no_label=blank"):
        fit(write([("x", ""), ("", "x"), ("", "")] * 10, "a,b"), label="a,b")


def test_evaluation_leaves_out_and_counts_rows_without_a_label(fit, write, capsys):
    head = fit(write([*"012", "-1"] * 10), no_label="-1")
    assert read(head, write(["2", "-1", "-1", "0.0"])) == [2, 0]
    assert "2 without a label" in capsys.readouterr().err.splitlines()[-1]
    head = replace(head, no_label=None)
    assert read(head, write(["1", "-"])) == [1]
    with pytest.raises(UserError, match="--no_label"):
        read(head, write(["2", "-1"]))


def test_numbers_are_read_as_in_training_unless_the_file_shows_otherwise(fit, write):
    places = fit(write([*"01234"] * 10), label_names="1,2,3,4,5")
    names = fit(write([*"12345"] * 10), label_names="1,2,3,4,5")
    for keys in ({}, {"label_names": "1,2,3,4,5"}):  # `evaluate`, and data.test
        assert read(places, write("123"), **keys) == [1, 2, 3]
        assert read(names, write("123"), **keys) == [0, 1, 2]
        assert read(places, write("15"), **keys) == [0, 4]
        assert read(names, write("04"), **keys) == [0, 4]


def test_labels_meet_those_of_an_imported_model(tokenizer, write):
    def imported(*labels):
        return Classifier(tokenizer, classes=Classes(labels, numbered=True))

    nameless, named = imported("LABEL_0", "LABEL_1"), imported("NEG", "POS")
    assert read(nameless, write("10")) == read(named, write(["pos", "neg"])) == [1, 0]
    assert read(nameless, write(["bad", "good"]), label_names="good,bad") == [1, 0]
    assert read(named, write("01"), label_names="pos,neg") == [1, 0]
    assert read(imported("a", "A"), write("Aa")) == [1, 0]
    with pytest.raises(UserError, match=r"'bad' is not one of.*label_names"):
        read(nameless, write(["bad", "good"]))

    stars = imported(*STARS)
    assert read(stars, write("145")) == read(stars, write("034")) == [0, 3, 4]
    with pytest.raises(UserError, match="--label_names=1,2,3,4,5"):
        read(stars, write("14"))
    assert read(stars, write("14"), label_names="1,2,3,4,5") == [1, 4]
    assert read(stars, write("14"), label_names="0,1,2,3,4") == [0, 3]


def test_numbers_go_through_their_own_files_names(fit, write, tokenizer, tmp_path):
    a = with_class_names(tmp_path / "a.parquet", ["neg", "pos"], [0, 1, 1] * 10)
    b = with_class_names(tmp_path / "b.parquet", ["POS", "NEG"], [0, 1, 1])
    assert read(fit(a), b) == [1, 0, 0]
    assert counts(fit(f"{a},{b}")) == {"neg": 12, "pos": 21}
    assert read(fit(a, label_names="bad,good"), b) == [1, 0, 0]
    assert read(
        Classifier(tokenizer, classes=Classes(("LABEL_0", "LABEL_1"), numbered=True)), b
    ) == [0, 1, 1]
    assert counts(fit(f"{a},{write(['mixed', 'POS'])}")) == {"neg": 10, "pos": 21, "mixed": 1}


def test_a_file_of_numbers_beside_one_of_names_needs_names(fit, write):
    source = f"{write(['neg', 'pos'] * 10)},{write('011')}"
    with pytest.raises(UserError, match=r"1\.csv numbers its labels.*label_names"):
        fit(source)
    assert counts(fit(source, label_names="neg,pos")) == {"neg": 11, "pos": 12}
    assert fit(write(["1", "2", "many"] * 10)).classes.labels == ("1", "2", "many")


def test_columns_of_flags_and_of_targets_meet_by_name(fit, write):
    train, test = write([("1", "0"), ("0", "1")] * 10, "a,b"), write([("1", "0")] * 2, "b,a")
    for name in ("classify", "regress"):
        head = fit(train, name, label="a,b")
        assert read(head, test, label="b,a") == read(head, test) == [[0, 1]] * 2
        with pytest.raises(UserError, match=r"b, ?c|'c'"):
            read(head, write([("1", "0")] * 2, "b,c"), label="b,c")


def test_gaps_among_targets(fit, write):
    assert fit(write(["1", "3", "NA", "-"] * 10), "regress").centre == (2,)
    with pytest.raises(UserError, match=r"line 4: .*no_label=-999"):
        fit(write(["1", "3", "-999"] * 10), "regress")
    head = fit(write(["1", "3", "-999"] * 10), "regress", no_label="-999")
    assert head.centre == (2,) and read(head, write(["2", "-999.0"])) == [[2]]
    assert read(fit(write(["-2", "-1", "3"] * 10), "regress"), write(["-1", "3"])) == [[-1], [3]]


@pytest.mark.parametrize("cells", [["b", "c"], ["b,c", "c", "b"]])
def test_records_meet_a_model_by_name(prepare, write, tokenizer, cells):
    records, multi_label = prepare(write(cells * 20)), len(cells) > 2
    model = Classifier(tokenizer, classes=Classes(("c", "a", "b")), multi_label=multi_label)
    shards = reader(model).read_records(records, "eval", "records", DataSettings())
    expected = [cells[int(item.text.split()[-1]) % len(cells)] for item in shards.inputs]
    rows = shards.read(0)
    targets = rows.example_labels["target"][rows.lengths > 0].tolist()
    flags = [[label in cell for label in model.classes.labels] for cell in expected]
    assert sorted(targets) == sorted(flags if multi_label else [x.index(True) for x in flags])


def test_numbered_tags_are_read_for_the_whole_file(fit, tmp_path):
    def sentences(*tags):
        path = tmp_path / f"{'_'.join(map(str, tags))}.jsonl"
        rows = ({"tokens": [f"word{n}"] * len(tags), "tags": tags} for n in range(20))
        path.write_text("\n".join(map(json.dumps, rows)))
        return str(path)

    head = fit(sentences(0, 1, 1, 2), "tag", label_names="1,2,3")
    assert counts(head) == {"1": 20, "2": 40, "3": 20}
    assert TagScorer.undefined_metrics(head) and TagScorer.usual_metric(head) == "accuracy"
    head = fit(sentences(0, 1), "tag", label_names="O,LOC_B")
    (chunk,) = reader(head).read(sentences(1, 0), DataSettings(label_names="LOC_B,O"), CONFIG)
    assert chunk.inputs[0].label == ("O", "LOC_B") and TagScorer.usual_metric(head) == "f1"
    with pytest.raises(UserError, match="line 1, at 'word0': '-100' is no tag"):
        fit(sentences(0, 1, -100), "tag")


def layer(*biases):
    return {"kernel": np.array([biases] * 3, np.float32), "bias": np.array(biases, np.float32)}


@pytest.mark.parametrize("kind", [Classifier, Tagger])
@pytest.mark.parametrize(
    ("earlier", "labels", "expected"),
    [
        ("a b c", "C a b", [3, 1, 2]),
        ("a b c", "b new", [2, 0]),
        ("a b c", "x y z", None),
        ("LABEL_0 LABEL_1 LABEL_2", "0 1 2", [1, 2, 3]),
        ("LABEL_0 LABEL_1 LABEL_2", "x y z", None),
        ("1 2 3", "0 1 2", [1, 2, 3]),
    ],
)
def test_the_rows_of_an_earlier_head_carry_over_by_name(tokenizer, kind, earlier, labels, expected):
    earlier = kind(tokenizer, classes=Classes(tuple(earlier.split()), numbered=True))
    head = kind(tokenizer, classes=Classes(tuple(labels.split())))
    found = inherited(head, earlier, layer(1, 2, 3), len(labels.split()))
    np.testing.assert_equal(found, expected and layer(*expected))


def test_a_regressors_head_keeps_its_predictions_unless_the_units_are_others(tokenizer):
    def start(earlier, given, **units):
        head = Regressor(tokenizer, **units)
        taken = inherited(head, earlier, given, head.width)
        own = export_of(head).folded({"classifier": taken})[1]["classifier"]
        return (own["kernel"][0] + own["bias"]).tolist()  # for a vector (1, 0, 0)

    imported = Regressor(tokenizer, names=("LABEL_0",), in_own_units=True)
    assert start(imported, layer(2), centre=(50,), spread=(20,)) == pytest.approx([4])
    stars = replace(imported, centre=(3,), spread=(1,))
    assert start(stars, layer(2), centre=(2,), spread=(1.5,)) == pytest.approx([4])
    assert start(stars, layer(2), centre=(50,), spread=(20,)) == pytest.approx([70])
    both = replace(imported, names=("a", "b"))
    assert start(both, layer(1, 2), names=("b", "c"), centre=(1, 7), spread=(2, 2)) == [4, 7]
    assert inherited(Regressor(tokenizer, pooling="mean"), imported, layer(2), 1) is None


def test_more_than_10_000_labels_are_refused(fit, write):
    with pytest.raises(UserError, match="has 10,001 distinct labels"):
        fit(write([f"c{n}" for n in range(10_001)]), label="label")


@pytest.mark.parametrize(
    ("cells", "multi_label", "targets"),
    [(["1"], False, 1), (["A; 1"], True, [1, 1]), (["0", "1"], True, [0, 1])],
)
def test_earlier_records_that_hold_a_files_own_cells_are_scored(
    tokenizer, cells, multi_label, targets
):
    head = Classifier(
        tokenizer, classes=Classes(("a", "b"), numbered=True), multi_label=multi_label
    )
    assert head.targets([Input("a text", label=cells)]).tolist() == [targets]
