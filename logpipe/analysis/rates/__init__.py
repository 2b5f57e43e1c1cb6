"""Failure rates, and the worker nodes that jobs fail on."""
