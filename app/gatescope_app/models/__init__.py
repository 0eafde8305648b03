"""What the user has open, as plain values. No widgets."""
