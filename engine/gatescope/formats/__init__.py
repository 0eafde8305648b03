"""Model files, a package for each format: from bytes to a graph, and back."""
