"""The editor as a transport and as a display."""
