"""Keep sandboxes' files at rest. The operator writes them, and the gateway reads them for their owners."""
