"""Files, buckets, the model hub and the terminal."""
