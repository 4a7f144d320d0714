"""The drdv-fl command."""
