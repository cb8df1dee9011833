"""Kernels for Hopper GPUs (H100, H200), written in Pallas. Each computes what a plain function
does, in fewer passes over memory."""
