"""The network: pure functions of parameters, a batch and row keys."""
