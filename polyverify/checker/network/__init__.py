"""The checker's own reading of a model file."""
