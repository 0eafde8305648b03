"""The jobs of a session, each with its result. The commands have the same names."""
