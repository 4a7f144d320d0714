"""The ways to measure what a party adds: one package for each kind of model."""
