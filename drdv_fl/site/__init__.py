"""The hospital's side: its settings, what it agrees to send, and its record of that."""
