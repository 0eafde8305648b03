"""The jobs of a session, each with its result."""
