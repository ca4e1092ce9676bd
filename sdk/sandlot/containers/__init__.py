"""A sandbox that behaves as a Docker container does, for the frameworks that were written for Docker."""
