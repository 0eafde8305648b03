"""Comparing the run with another runtime, the real runtime or a device's dump."""
