"""A sandbox's Chromium and its screen: CDP, VNC, screenshots, mouse and keyboard."""
