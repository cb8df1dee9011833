"""Deciding once how a file is read, and then giving its rows."""
