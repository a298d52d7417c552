"""Everything that builds, installs and runs Glovebox, apart from its C++."""
