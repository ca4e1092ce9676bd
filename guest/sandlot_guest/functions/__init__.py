"""Call a function that the SDK sent. Released SDKs import `call` and `jobs` by name, so those must not move."""
