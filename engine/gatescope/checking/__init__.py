"""Counts where two runs differ, and checks a file against its native runtime."""
