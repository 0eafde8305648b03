"""The Memory view: what an output remembers."""
