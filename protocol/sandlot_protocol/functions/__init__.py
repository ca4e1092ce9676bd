"""What the SDK and the guest share to make a sandboxed function's call."""
