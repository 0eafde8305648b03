"""The window and the command line."""

import os

# Jobs already use every core. OpenBLAS's own threads would only spin after each small matrix.
# It reads this as NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
