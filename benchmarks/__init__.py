"""Speed, memory and accuracy, each beside its target. Run one as `python -m benchmarks.NAME`."""
