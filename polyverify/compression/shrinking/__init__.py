"""The method `best`: a search for small models, of which only the proved ones count. `best.py` is the map."""
