"""The parts of benchmarks/soak.py and benchmarks/scale_out.py."""
