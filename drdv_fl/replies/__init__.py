"""The signed envelope around all that a party sends, and the collection of those for one request."""
