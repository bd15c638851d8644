"""Getting Sayso to work, and finding out why it does not."""
