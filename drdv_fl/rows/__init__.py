"""The value of single rows, for whoever holds them."""
