"""`space`: the part of a box on which a model meets a specification (docs/space.md)."""
