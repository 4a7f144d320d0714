"""At the server: from the judgements to what the rule needs."""
