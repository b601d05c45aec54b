"""The one exception that a user's mistake raises."""


class UserError(Exception):
    """Its message names the file, the cause and the way out, and is shown without a traceback."""
