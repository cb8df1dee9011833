import numpy as np
import pytest

from bert_jax.rows.tfrecord import write_examples
from bert_jax.system.tensorflow import has_tensorflow, tensorflow


@pytest.mark.skipif(not has_tensorflow(), reason="TensorFlow is absent")
@pytest.mark.parametrize("length", [1, 63, 64, 9000])
def test_the_bytes_equal_those_of_tensorflows_writer(length, tmp_path):
    tf, random = tensorflow(), np.random.default_rng(length)
    arrays = {
        "ids": random.integers(2**16, size=(5, length), dtype=np.uint16),
        "example/target": random.random((2, 3, 5), np.float32).T,
        "token/flag": random.random((5, length)) > 0.5,
    }
    write_examples(tmp_path / "ours", arrays)
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        for row in range(5):
            example = tf.train.Example()
            for name, array in arrays.items():
                example.features.feature[name].bytes_list.value.append(array[row].tobytes())
            writer.write(example.SerializeToString(deterministic=True))
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes()
