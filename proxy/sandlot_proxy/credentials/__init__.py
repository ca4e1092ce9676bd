"""Put the values of Secrets into the requests that a sandbox sends to the hosts of its `credentials`."""
