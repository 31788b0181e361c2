"""From bytes, dicts and columns to events."""
