"""Forward HTTP and WebSocket traffic into a sandbox: ports, CDP, VNC and terminals."""
