"""The catalogue of hold causes in the store: which signature belongs to which cluster, and what operators decided."""
