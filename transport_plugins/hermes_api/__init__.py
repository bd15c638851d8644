"""As much of Hermes Agent as its approval-transport plugins need. The `hermes` transport is built on it."""
