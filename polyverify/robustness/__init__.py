"""`robust`: how far the inputs of each row may move."""
