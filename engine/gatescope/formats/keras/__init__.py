"""Keras 2 and 3 files: .keras, .h5 and bare weights. No code in a file is ever run."""
