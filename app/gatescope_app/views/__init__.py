"""What the window shows, a package for each feature."""
