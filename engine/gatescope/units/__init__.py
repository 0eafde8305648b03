"""What each unit of a layer does: its figures, the cost of silencing it, and the spans it marks."""
