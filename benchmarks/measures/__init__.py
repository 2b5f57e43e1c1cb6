"""The rows of `benchmarks/targets.py`. Each module that it lists has `measure(bench)`, which yields `Row`s."""
