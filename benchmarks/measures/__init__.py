"""The rows of `benchmarks/targets.py`. Each module but `harness` has `measure(bench)`, which yields `Row`s."""
