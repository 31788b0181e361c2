"""Producing files to topics, and recording topics to files."""
