import re
import typing

import pytest

import bert_jax
from bert_jax.cli.keys import KEYS, default_text
from bert_jax.config import Settings, convert, key_types
from bert_jax.errors import UserError
from bert_jax.model.config import ModelConfig
from bert_jax.presets import config_name, load_settings
from bert_jax.tasks import TASKS
from bert_jax.training.optimizer import OPTIMIZERS

KEY_TYPES = key_types(Settings) | key_types(ModelConfig, "model.")


def choices(kind):
    if typing.get_origin(kind) is typing.Literal:
        return list(typing.get_args(kind))
    return [choice for part in typing.get_args(kind) for choice in choices(part)]


def test_every_key_is_explained_with_all_its_choices():
    assert KEYS.keys() == KEY_TYPES.keys()
    allowed = {name: choices(kind) for name, kind in KEY_TYPES.items()}
    for name, values in (allowed | {"task": TASKS, "train.optimizer": OPTIMIZERS}).items():
        assert set(values) <= set(re.findall("`(.*?)`", KEYS[name].meaning)), name


@pytest.mark.parametrize("task", TASKS)
def test_the_stated_defaults_are_those_of_each_tasks_preset(task):
    for name, value in load_settings(task).flat().items():
        if value is None or name == "task":
            continue
        # As in "0.1; 0.05 for `pretrain`": the first part holds for tasks that no part names.
        parts = default_text(name).split("; ")
        part = next((part for part in parts if f"`{task}`" in part), parts[0])
        stated = part.partition(" for ")[0].strip("`")
        assert convert(name, stated, KEY_TYPES[name]) == value


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("train.warmup", "0.1", 0.1),
        ("train.warmup", "500", 500),
        ("train.steps", "1e4", 10_000),
        ("train.epochs", "2.5", 2.5),
        ("train.learning_rate", "1", 1.0),
        ("data.text", "1", "1"),
        ("data.whole_word", "True", True),
        ("data.lowercase", "false", False),
        ("data.sentence_task", "none", "none"),
        ("model.hidden_dropout_prob", "0", 0.0),
        ("data.train", "tfds:imdb_reviews/train[:10%]", "tfds:imdb_reviews/train[:10%]"),
        ("tokenizer", "google-bert/bert-base-cased", "google-bert/bert-base-cased"),
    ],
)
def test_each_form_of_a_key_works_on_the_command_line(key, typed, value):
    assert load_settings("pretrain:tiny", {key: typed}).flat()[key] == value


@pytest.mark.parametrize(
    ("config", "keys", "message"),
    [
        ("pretrain", {"train.learning_rat": "1"}, r"Did you mean train\.learning_rate"),
        ("pretrain", {"batch_size": "1"}, r"Did you mean train\.batch_size"),
        ("pretrain", {"train.steps": "-3"}, "whole number of at least 1"),
        ("pretrain", {"train.steps": "2.5"}, "whole number"),
        ("pretrain", {"data.mask_rate": "15"}, "from 0 to 0.999"),
        ("pretrain", {"train.precision": "half"}, "auto, bfloat16, float32"),
        ("pretrain:tinny", {}, "Did you mean tiny"),
        ("pretrian", {}, "Did you mean pretrain"),
        ("mine.py", {}, "no config file mine.py"),
    ],
)
def test_mistakes_come_with_a_remedy(config, keys, message):
    with pytest.raises(UserError, match=message):
        load_settings(config, keys)


def test_setting_epochs_overrides_the_presets_steps():
    config = bert_jax.preset("pretrain_paper")
    config.train.epochs = 2
    for settings in (load_settings(config), load_settings("pretrain_paper", {"train.epochs": "2"})):
        assert (settings.train.steps, settings.train.epochs) == (None, 2)


def test_a_users_file_extends_a_preset_and_its_typos_are_caught(tmp_path):
    path = tmp_path / "mine.py"
    source = (
        "import bert_jax\ndef get_config(size):\n"
        "    config = bert_jax.preset(f'pretrain:{size}')\n"
        "    config.train.%s = 7\n    return config\n"
    )
    path.write_text(source % "seed")
    settings = load_settings(f"{path}:mini")
    assert (settings.train.seed, settings.model["hidden_size"]) == (7, 256)
    assert config_name(f"{path}:mini") == "mine-mini"
    path.write_text(source % "sead")
    with pytest.raises(UserError, match=r"train\.sead.*train\.seed"):
        load_settings(f"{path}:mini")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.py", "def get_config():\n    return 1 / 0", r"a\.py, line 2: ZeroDivisionError"),
        ("a.py", "def get_config(:", "SyntaxError.*line 1"),
        ("a.py", "def get_config():\n    pass", "gives None"),
        ("a.json", "[1]", r"gives \[1\]"),
    ],
)
def test_a_broken_config_file_is_a_short_message(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=message):
        load_settings(tmp_path / name)
