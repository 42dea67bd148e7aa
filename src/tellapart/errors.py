"""The errors that are the user's to fix. Each names the thing, what was found and what to do."""


class TellapartError(Exception):
    """A refusal that is shown as one message, without a traceback."""


class PhotoError(TellapartError):
    """One photo cannot be used. The message is the reason alone: whoever holds the path shows it."""


class DataError(TellapartError):
    """The labelled data is missing, ambiguous or not enough."""


class ModelError(TellapartError):
    """A model file or a backbone's weights cannot be used."""


class OptionError(TellapartError):
    """An option has a value that is not allowed."""


class OutputError(TellapartError):
    """A result cannot be written where it was asked for."""


class DownloadError(TellapartError):
    """A download failed or was not what it should be."""
