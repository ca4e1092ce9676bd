"""Call a function that a caller shipped, with all that it needs."""
