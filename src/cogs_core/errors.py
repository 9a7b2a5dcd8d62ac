"""The one exception that is the user's to fix."""


class InputError(Exception):
    """Bad input. The message is one line that names the cause and the remedy."""
