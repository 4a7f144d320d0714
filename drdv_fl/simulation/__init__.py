"""From one table to a rehearsal of a whole consortium."""
