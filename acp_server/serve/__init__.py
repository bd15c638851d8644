"""ACP methods and slash commands for the built-in agent."""
