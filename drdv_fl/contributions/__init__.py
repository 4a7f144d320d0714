"""From the parties' summaries to their shares."""
