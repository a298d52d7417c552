"""The builder of the worker VM's image."""
