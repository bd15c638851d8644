"""The inbox as a language server, which also helps with editing the config."""
