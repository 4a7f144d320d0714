"""The fixed words and numbers that every other package uses: errors, statuses, limits and the rule's constants."""
