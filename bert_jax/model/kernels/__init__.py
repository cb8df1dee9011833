"""Fast ways to compute what the encoder asks for. Each says why it exists."""
