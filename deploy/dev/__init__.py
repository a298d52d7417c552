"""The `./dev` tool."""
