"""The Units view: which unit does what."""
