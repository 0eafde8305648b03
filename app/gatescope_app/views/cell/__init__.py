"""The live cell diagram and the arithmetic inspector."""
