"""From texts to packed rows of tokens: framing, packing, order and records."""
