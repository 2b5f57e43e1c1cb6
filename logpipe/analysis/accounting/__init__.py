"""Joins and sums APEL's input as APEL does, and names each job that it will lose or miscount."""
