"""The tokenizer, its importers, and learning a vocabulary."""
