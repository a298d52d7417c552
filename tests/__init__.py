"""Tests. Those in Python are in dev/."""
