"""The parts of scripts/launch_tpu. They need only the standard library of Python 3.8."""
