"""What Python programs, the commands and the window call."""
