"""The causes of holds and errors: signatures, their clustering, and the catalogue that names the clusters."""
