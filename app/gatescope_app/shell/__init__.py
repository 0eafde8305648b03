"""The frame that features fill, and what they share of it: views, transport and document."""
