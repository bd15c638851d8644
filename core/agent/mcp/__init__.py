"""MCP servers as tools. Only `connection` and `transports` import the SDK, which is slow to load."""
