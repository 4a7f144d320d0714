"""At a party: from its rows to a blinded summary."""
