"""The mirror of PyPI and npm indexes."""
