"""The parts of `grs_kan_paper.py`."""
