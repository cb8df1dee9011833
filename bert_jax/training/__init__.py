"""The step, the loop around it, and what the loop writes."""
