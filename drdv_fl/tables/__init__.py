"""From the files that people keep to arrays, by a schema that every party can apply alone."""
