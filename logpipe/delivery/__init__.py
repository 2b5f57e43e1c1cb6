"""Keeps writes safe in the state's spool, and delivers them from there to a store."""
