"""The PyTorch lines that a model's card shows."""
