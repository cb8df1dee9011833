"""Train BERT-family encoders in JAX."""
