"""From a model and its input rows to NTK gradient features."""
