"""Finds files, reads their bytes and knows them by content, and runs commands. It knows no format and no store."""
