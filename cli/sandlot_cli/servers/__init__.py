"""The commands that are servers, and the wiring of their parts."""
