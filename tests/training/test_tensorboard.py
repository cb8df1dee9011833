import pytest

from bert_jax.training.tensorboard import Board


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_tensorflow_reads_the_events(tmp_path):
    tf = pytest.importorskip("tensorflow")
    board = Board(tmp_path, 201)
    board.write(70_000, {"train": {"loss": 0.25}, "eval": {"정확도": 1, "per_class": {}}})
    board.close()
    (path,) = tmp_path.glob("events.out.tfevents.*")
    version, start, scalars = tf.compat.v1.train.summary_iterator(str(path))
    assert version.file_version == "brain.Event:2" and version.wall_time > 1e9
    assert (start.step, start.session_log.status) == (201, tf.compat.v1.SessionLog.START)
    found = {value.tag: value.simple_value for value in scalars.summary.value}
    assert (scalars.step, found) == (70_000, {"train/loss": 0.25, "eval/정확도": 1})
