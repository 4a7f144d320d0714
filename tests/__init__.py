"""A regular package, so that another installed one named `tests` cannot take its place."""
