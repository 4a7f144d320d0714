"""An allocation as a terminal table, a CSV file and an HTML page."""
