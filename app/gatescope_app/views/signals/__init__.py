"""The Gates, Saturation and Error views, and the pieces from which plots over time are built."""
