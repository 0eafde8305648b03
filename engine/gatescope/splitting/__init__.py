"""Splits a streaming model's fed-back state by owner, so that each step takes many calls."""
