"""The benchmark for one GPU. It needs no TensorFlow, network or data."""
