"""The left-hand panel: the model, its cell options and its quantization."""
