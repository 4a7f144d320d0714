"""Who the parties are: their keys, the roster, and the consortium secret."""
