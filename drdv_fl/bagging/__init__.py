"""Bagged models: reading a fitted one, and what a party does with its own and its peers' learners."""
