"""A Flower App that unites the hospitals' random forests and pays each hospital for its data."""
