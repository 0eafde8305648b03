"""Why the model is wrong, in the window: findings, causes, sequences, ranges and weights."""
