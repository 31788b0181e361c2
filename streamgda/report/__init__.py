"""A replay's results as one self-contained HTML page."""
