"""Runs with `isolation: namespace`, in sandboxes that a tenant's runs share."""
