"""The rules that bound a node of a network on part of its domain."""
