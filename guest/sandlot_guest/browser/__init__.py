"""Chromium on a virtual display, in an image that has them."""
