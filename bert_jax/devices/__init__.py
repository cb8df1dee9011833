"""The hardware: what it is, which kernels suit it, and how work is spread over it."""
