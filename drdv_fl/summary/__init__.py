"""From a party's rows to the one blinded, signed matrix that leaves it."""
