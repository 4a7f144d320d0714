"""The payout rule: from what a method measured to each party's part of the pot."""
