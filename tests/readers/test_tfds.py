import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import bert_jax
from bert_jax.config import DataSettings
from bert_jax.errors import UserError
from bert_jax.presets import load_settings
from bert_jax.readers.corpus import open_corpus
from bert_jax.readers.labelled.sources import open_inputs
from bert_jax.readers.tables.tfds import offline_tfds
from bert_jax.system.tensorflow import has_tensorflow
from tests.fake_gcs import Server

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent"),
]

TEXTS = [f"Ann wrote review {number}." for number in range(40)]


@pytest.fixture(scope="module", autouse=True)
def _local_data_set(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TFDS_DATA_DIR", str(folder))
        patch.setenv("NO_GCE_CHECK", "true")  # Preparing is not the product's own use of tfds.
        patch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("used the network"))
        build(offline_tfds(), folder)
        yield


def build(tfds, folder):
    kinds = tfds.features

    class ToyReviews(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="small"),)

        code_path = None  # It has no checksum files to look for.

        def _info(self):
            features = {
                "text": kinds.Text(),
                "mood": kinds.ClassLabel(names=["sad", "glad"]),
                "score": np.float32,
                "tokens": kinds.Sequence(kinds.Text()),
                "ner": kinds.Sequence(kinds.ClassLabel(names=["O", "B-PER"])),
                "question": kinds.Text(),
                "answers": kinds.Sequence({"text": kinds.Text(), "answer_start": np.int32}),
            }
            return tfds.core.DatasetInfo(
                builder=self, features=kinds.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, _):
            return {
                "train": self._generate_examples([1, 0] * 20),
                "test": self._generate_examples([-1, -1]),
            }

        def _generate_examples(self, moods):
            shared = {
                "score": 0.1,
                "tokens": ["안나", "wrote"],
                "ner": ["B-PER", "O"],
                "question": "What?",
                "answers": [{"text": "review", "answer_start": 10}],
            }
            for number, mood in enumerate(moods):
                yield number, {"text": TEXTS[number], "mood": mood, **shared}

    config = tfds.download.DownloadConfig(try_download_gcs=False, num_shards=2)
    ToyReviews(data_dir=folder).download_and_prepare(download_config=config)


def read(split, form, target="class", **data):
    return open_inputs(f"tfds:toy_reviews/small/{split}", form, DataSettings(**data), target=target)


def test_a_split_is_a_corpus_in_its_stored_batching():
    assert list(open_corpus("tfds:toy_reviews/train").documents()) == TEXTS
    assert list(open_corpus("tfds:toy_reviews/small/train[2:4]").documents()) == TEXTS[2:4]


def test_classes_come_by_name():
    inputs = read("train[:2]", "text")
    assert inputs.label_names == ["sad", "glad"]
    assert [(one.text, *one.label) for one in inputs] == [(TEXTS[0], "glad"), (TEXTS[1], "sad")]
    assert [one.label for one in read("test[:1]", "text", label="mood")] == [("",)]
    assert [one.label for one in read("test[:1]", "text", "number")] == [("0.1",)]


def test_sequences_are_tags_or_answers():
    inputs = read("test[:1]", "tokens")
    assert inputs.label_names == ["O", "B-PER"]
    assert [(one.text, one.label) for one in inputs] == [("안나 wrote", ("B-PER", "O"))]
    (one,) = read("test[:1]", "question", text_pair="text")
    assert one[:3] == ("What?", TEXTS[0], (("review", 10),))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("tfds:toy_reviews", "NAME/SPLIT"),
        ("tfds:toy_reviews/large/train", "no prepared data set 'toy_reviews/large'"),
        ("tfds:toy_previews/train", "TFDS_DATA_DIR"),
        ("tfds:toy_reviews/dev", "train, test"),
        ("tfds:toy_reviews/train[oops]", "train, test"),
    ],
)
def test_an_unknown_name_or_split_is_a_short_error(source, message):
    with pytest.raises(UserError, match=message):
        open_corpus(source)


@pytest.fixture
def cloud_machine(tmp_path):
    """Runs a script where the metadata server, the buckets and the proxy are one stand-in."""
    with Server() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        unset = ("NO_GCE_CHECK", "GOOGLE_", "FSSPEC_")
        environment = {key: x for key, x in os.environ.items() if not key.startswith(unset)}
        environment |= server.environment(tmp_path)

        def run(script, **variables):
            command = [
                sys.executable,
                "-c",
                f"from bert_jax.readers.tables.tfds import *\n{script}",
            ]
            subprocess.run(command, env=environment | variables, check=True, timeout=200)

        yield server, run
        server.shutdown()


def test_a_local_data_set_asks_no_server_and_leaves_credentials_on(cloud_machine):
    server, run = cloud_machine
    run(
        "from bert_jax.readers.corpus import open_corpus\n"
        "assert len(list(open_corpus('tfds:toy_reviews/train').documents())) == 40\n"
        "try: tfds_table('tfds:mnist/train')\n"
        "except UserError: pass\n"
        "assert 'NO_GCE_CHECK' not in os.environ"
    )
    assert not server.requests


def test_a_private_folder_opens_with_the_machines_own_credentials(cloud_machine):
    """TensorFlow's own client, which then reads the records, cannot be pointed at a stand-in."""
    server, run = cloud_machine
    folder, server.needs_token = Path(os.environ["TFDS_DATA_DIR"]), True
    for path in filter(Path.is_file, folder.rglob("*")):
        server.objects[f"tfds/{path.relative_to(folder)}"] = 1, path.read_bytes()
    run(
        "from bert_jax.readers.tables.tfds import _prepared\n"
        "assert _prepared(offline_tfds(), 'toy_reviews').info.splits['train'].num_examples == 40",
        TFDS_DATA_DIR="gs://bucket/tfds",
    )
    assert all(path.startswith("/") for path in server.requests)  # None was for the proxy.


def test_a_data_set_pretrains_and_fine_tunes_with_its_label_names(toy_keys, tmp_path):
    source = {"data.train": "tfds:toy_reviews/small/train", "data.text": "text"}
    summary = bert_jax.fit(load_settings("pretrain", toy_keys | source), tmp_path / "a")
    assert sum(split["documents"] for split in summary["data"].values()) == len(TEXTS)
    keys = source | {"init_from": tmp_path / "a", "data.label": "mood", "train.steps": 2}
    bert_jax.fit(load_settings("classify", keys), tmp_path / "b")
    assert list(bert_jax.load(tmp_path / "b").predict("Ann")["probabilities"]) == ["sad", "glad"]
