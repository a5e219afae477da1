"""The method `best`: better edges, one budget, small networks and a joint refit."""
