"""What the gateway and the operator share: the Store, the key ring, and runs in a guest."""
