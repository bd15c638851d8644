"""The public plugin API, discovery, and the built-in transports."""
