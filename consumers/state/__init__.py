"""A group's state on its compacted topic."""
