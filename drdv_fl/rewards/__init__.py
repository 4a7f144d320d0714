"""From shares to money."""
