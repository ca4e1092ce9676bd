"""Chromium on a virtual display, in an image that has them."""

CDP_PORT = 9222
VNC_PORT = 5900
DOWNLOADS = "/workspace/Downloads"
