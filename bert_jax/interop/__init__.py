"""Model formats shared with other libraries."""
