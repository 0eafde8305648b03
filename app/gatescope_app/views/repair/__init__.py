"""Tuning and export in the window."""
