"""For a person who has left the desk: what each session is doing, and messages to it from elsewhere."""
