"""Models and runs as they lie on disk."""
