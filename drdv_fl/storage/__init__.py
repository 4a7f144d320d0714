"""Files that are written whole or not at all, and the documents in them."""
