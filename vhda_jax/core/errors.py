"""The errors that the commands report as one message, without a traceback."""


class UserError(Exception):
    """Something the user can fix. The message names the file, the place and the cause."""
