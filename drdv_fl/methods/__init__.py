"""The ways to measure what a party adds: one package for each, behind the protocol in `protocol`."""
