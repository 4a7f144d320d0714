"""The shells that carry the pipeline over Flower."""
