"""Turns one call of a model into a graph: record it on fake tensors, then lower the record."""
