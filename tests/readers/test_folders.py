import pytest

from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.readers.labelled.sources import open_inputs

REVIEWS = {
    "train/neg/0_1.txt": "Dull.\tVery dull.",
    "train/pos/0_9.txt": "Fine, really.\n\nSee it.\n",
    "train/pos/1_8.txt": "",
    "train/unsup/0_0.txt": "Who knows.",
    "train/urls_pos.txt": "a list of pages",
    "test/pos/0_7.txt": "Good.",
    "test/pos/1_7.txt": "Good.\nVery good.",
    "tables/2020/a.csv": "text,label\nso good,1\n",
    "tables/2021/a.csv": "text,label\nso bad,0\n",
}


@pytest.fixture
def open_folder(tmp_path):
    for name, text in REVIEWS.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return lambda name, **options: open_inputs(
        str(tmp_path / name), "text", DataSettings(), **options
    )


def test_folders_name_the_classes_and_other_files_are_counted(open_folder):
    inputs = open_folder("train", target="class")
    for _ in range(2):
        assert [(i.text, *i.label) for i in inputs] == [
            ("Dull.\tVery dull.", "neg"),
            ("Fine, really.\n\nSee it.", "pos"),
            ("", "pos"),
        ]
        assert inputs.left_out == {
            "files in unsup/ (0_0.txt)": 1,
            "files outside a class (urls_pos.txt)": 1,
        }


def test_a_model_of_documents_predicts_on_a_flat_folder(open_folder, tmp_path):
    trained = open_folder("train", target="class").columns
    inputs = list(open_folder("test/pos", trained=trained, keep=["file"]))
    assert [i.text for i in inputs] == ["Good.", "Good.\nVery good."]
    assert inputs[0].kept == (str(tmp_path / "test/pos/0_7.txt"),)


def test_a_folder_of_splits_names_the_right_path(open_folder, tmp_path):
    with pytest.raises(UserError, match=str(tmp_path / "train")):
        open_folder("", target="class")


def test_folders_of_tables_are_tables(open_folder):
    inputs = open_folder("tables", target="class")
    assert [(i.text, *i.label) for i in inputs] == [("so good", "1"), ("so bad", "0")]
