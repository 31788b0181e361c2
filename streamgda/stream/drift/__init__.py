"""Saying what changed in a stream."""
