"""The method `best`: better edges, one budget, fewer nodes and a joint refit."""
