"""At the server: from the summaries to what the rule needs."""
