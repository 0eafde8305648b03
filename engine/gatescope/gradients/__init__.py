"""What an output remembers: its gradient by every earlier input and state."""
