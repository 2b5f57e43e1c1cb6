"""Seeded inputs. Each module has `write(path, count, seed)`, and the same arguments give the same bytes."""
