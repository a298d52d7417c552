"""Builders of the container images that Glovebox ships."""
