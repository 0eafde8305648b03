"""Model files: from bytes to graphs and layers, and back. Nothing here runs a model."""
