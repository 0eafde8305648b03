"""Plumbing that knows nothing of models: caches, files, progress and plain words."""
