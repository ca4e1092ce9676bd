"""Who is calling, and what they may use: API keys, tickets and tenants."""
