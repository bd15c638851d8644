"""Whether an action may go ahead. Pure: everything that it needs is passed in."""
