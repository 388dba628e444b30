"""The errors that a user can cause or meet. Anything else is a bug, and stops the run."""


class ApelError(Exception):
    """Its text says where, what and what to do next."""


class ConfigError(ApelError):
    """The settings or the command line are wrong."""


class Unavailable(ApelError):
    """A database, broker, program or folder is not there. A later run may succeed."""


class BadRecord(ApelError, ValueError):
    """One record cannot be read or sent. The others go on."""


class BadMessage(ApelError):
    """A whole message is refused, and is kept aside with this text as the reason."""
