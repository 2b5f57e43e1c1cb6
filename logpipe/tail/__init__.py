"""Follows one file, from its bytes to a committed batch of events."""
