"""Claims about classifiers: where two agree, and how far the inputs of one may move."""
