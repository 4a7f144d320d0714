"""At a party: fitting its learners, and judging everyone's."""
