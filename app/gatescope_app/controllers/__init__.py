"""The objects that change the workspace, and run work off the UI thread."""
