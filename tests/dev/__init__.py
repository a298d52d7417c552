"""Tests of ./dev that need no root, engine or build."""
