"""From workdirs to one HTML page. Nothing here imports JAX, or knows a task by name."""
