"""`load`, and the models that it returns."""
