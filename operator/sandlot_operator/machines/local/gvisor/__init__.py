"""Find, download, test and call runsc."""
