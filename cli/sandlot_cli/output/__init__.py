"""The user's terminal: printing, standard streams and signals."""
