"""Timings beside other tools. docs/performance.md explains each."""
