"""Arrays on any device, and random numbers that can be drawn again."""
