"""The one kind of exception that is meant for people to read."""


class SaysoError(Exception):
    """A failure whose message names the cause and the fix. It is shown without a traceback."""
