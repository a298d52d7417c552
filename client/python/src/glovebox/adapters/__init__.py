"""Glovebox as the sandbox of other agent frameworks. Each module needs its framework installed."""
