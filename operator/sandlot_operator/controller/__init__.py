"""What runs the reconcilers: watches, work queues, leader election and metrics."""
