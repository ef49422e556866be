"""What is raised on purpose. Any other exception is a bug, and commands show it as one."""


class InputError(ValueError):
    """What the caller gave cannot be used. The message names the cause."""


class LogitOverflow(InputError):
    """A network's weights or inputs are too large for its dtype."""
