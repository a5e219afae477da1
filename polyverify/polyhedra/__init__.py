"""The regions on which a model keeps one piece of every edge."""
