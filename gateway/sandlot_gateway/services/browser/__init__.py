"""A sandbox's screen, mouse and keyboard."""
