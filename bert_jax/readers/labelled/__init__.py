"""The inputs of each task, with their labels, from a table or a folder."""
