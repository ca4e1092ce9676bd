"""Folders as tar, for uploads and downloads."""
