"""What bert_jax takes from libraries that they do not promise to keep. No test here connects."""

import inspect
import re

import jax
import pytest

from bert_jax.readers.tables.tfds import offline_tfds
from bert_jax.system.tensorflow import has_tensorflow

needs_tensorflow = pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")


def test_chardets_registry_lists_todays_encodings_by_the_names_that_detection_gives():
    import chardet
    from chardet.registry import get_candidates

    current = {encoding.name for encoding in get_candidates(chardet.EncodingEra.MODERN_WEB)}
    for text, encoding, is_current in (
        ("아버지가 방에 들어가신다. 오늘은 날씨가 맑습니다.", "cp949", True),
        ("Сегодня хорошая погода, и мы идём гулять в парк.", "cp1251", True),
        ("Сегодня хорошая погода, и мы идём гулять в парк.", "cp866", False),
    ):
        best, *_ = chardet.detect_all(
            text.encode(encoding), prefer_superset=True, compat_names=False
        )
        assert (best["encoding"] in current) == is_current, best


@needs_tensorflow
def test_etils_leaves_tensorflow_once_its_cached_choice_is_cleared():
    from etils.epath import backend, gpath

    def chosen_with(setting):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EPATH_USE_TF", setting)
            gpath._is_tf_installed.cache_clear()
            # The choice is the same for gs://, where making it may send a request.
            return gpath.PosixGPath("s3://bucket/file")._backend

    try:
        assert chosen_with("1") is backend.tf_backend
        assert chosen_with("0") is backend.fsspec_backend
    finally:
        gpath._is_tf_installed.cache_clear()


def test_gcsfs_tells_an_outage_from_a_refusal_and_from_a_lost_race():
    from gcsfs.retry import GenerationMismatchError, HttpError, is_retriable

    assert is_retriable(HttpError({"code": 503}))
    assert not is_retriable(HttpError({"code": 403}))
    assert not is_retriable(GenerationMismatchError("bucket/lock", 1))


def test_jax_lists_its_current_options():
    for name in ("jax_compilation_cache_dir", "jax_platforms"):
        assert jax.config.values[name] == getattr(jax.config, name)


def test_a_jax_device_names_the_version_of_its_platform():
    """On a GPU, this text tells CUDA from ROCm."""
    assert isinstance(jax.devices()[0].client.platform_version, str)


def test_jax_marks_a_tpu_machine_in_the_environment():
    """Only a machine with TPU chips runs that line, so this reads it."""
    from jax._src import cloud_tpu_init

    assert re.search(r"""TPU_ML_PLATFORM['"], ['"]JAX['"]""", inspect.getsource(cloud_tpu_init))


@needs_tensorflow
def test_tfds_can_be_kept_from_its_bucket_and_its_community_index(monkeypatch):
    offline_tfds()
    from tensorflow_datasets.core import visibility
    from tensorflow_datasets.core.utils import gcs_utils

    monkeypatch.setattr(gcs_utils, "exists", lambda _: True)  # in place of the request
    monkeypatch.setattr(gcs_utils, "_is_gcs_disabled", False)
    with visibility.set_availables_tmp(visibility.DatasetType):
        assert gcs_utils.gcs_dataset_info_path("mnist") is not None
        offline_tfds()
        assert gcs_utils.gcs_dataset_info_path("mnist") is None
        assert not visibility.DatasetType.COMMUNITY_PUBLIC.is_available()


@needs_tensorflow
def test_tfds_finds_a_prepared_data_set_without_its_code(monkeypatch, tmp_path):
    tfds = offline_tfds()
    from tensorflow_datasets.core import constants, read_only_builder

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    assert constants.get_default_data_dir() == str(tmp_path)
    with pytest.raises(tfds.core.DatasetNotFoundError):
        read_only_builder.builder_from_files("notes", data_dir=tmp_path)

    folder = tmp_path / "notes" / "1.0.0"
    folder.mkdir(parents=True)
    tfds.features.FeaturesDict({"text": tfds.features.Text()}).save_config(folder)
    (folder / "dataset_info.json").write_text('{"name": "notes", "version": "1.0.0"}')
    builder = read_only_builder.builder_from_files("notes", data_dir=tmp_path)
    assert list(builder.info.features) == ["text"]
