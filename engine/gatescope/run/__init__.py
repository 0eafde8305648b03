"""A model on its data: variants of it, the stream over a run, samples and scores."""
