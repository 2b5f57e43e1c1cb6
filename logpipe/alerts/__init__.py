"""Tells people what is new after each round of `correlate`, once, through Apprise."""
