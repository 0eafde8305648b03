"""A model's graph as plain data, and its division into layers and the operators around them."""
