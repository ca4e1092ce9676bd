"""What one tenant or one connection may use of the gateway."""
