"""The Model view: the whole graph, and where in it the damage is."""
