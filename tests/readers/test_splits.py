import pytest

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.corpus import corpus_of
from bert_jax.readers.labelled.sources import open_inputs


@pytest.fixture(params=["labelled", "corpus"])
def trained_on(request, tmp_path, monkeypatch):
    """Writes files whose text is their name, and gives the texts of data.train."""
    monkeypatch.chdir(tmp_path)

    def texts(names, **keys):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"text,label\n{name},1\n")
        data = DataSettings(**keys)
        if request.param == "corpus":
            return list(corpus_of(data.train, data).documents())
        return [item.text for item in open_inputs(data.train, "text", data, target="class")]

    return texts


@pytest.mark.parametrize("source", ["ds", "ds/*.csv", "ds/train.csv,ds/test.csv"])
@pytest.mark.parametrize("held", [{"test": "ds/../ds/test.csv"}, {"eval": "link.csv"}])
def test_a_held_out_file_is_not_trained_on(trained_on, tmp_path, capsys, source, held):
    (tmp_path / "link.csv").symlink_to("ds/test.csv")
    assert trained_on(["ds/train.csv", "ds/test.csv"], train=source, **held) == ["ds/train.csv"]
    assert f"Not training on ds/test.csv, which data.{min(held)} names" in capsys.readouterr().err


def test_nothing_may_be_left(trained_on):
    with pytest.raises(UserError, match=r"data\.eval names all of ds/a\.csv"):
        trained_on(["ds/a.csv"], train="ds/a.csv", eval="ds")


@pytest.mark.parametrize(
    "names",
    [
        ["ds/train.csv", "ds/test.csv"],
        ["ds/wiki.train.raw", "ds/wiki.valid.raw"],
        ["ds/Training/pos/a.csv", "ds/val/pos/a.csv"],
    ],
)
def test_several_splits_are_read_as_one_only_if_they_are_listed(trained_on, names):
    with pytest.raises(UserError, match="several splits"):
        trained_on(names, train="ds")
    assert trained_on(names, train=",".join(names)) == names


def test_names_that_only_hold_such_words_are_no_splits(trained_on):
    names = ["test/contest.csv", "test/train-0.csv", "test/train-1.csv", "test/values.csv"]
    assert trained_on(names, train="test") == names
