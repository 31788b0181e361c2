"""The errors that streamgda raises. Each is a ValueError whose message names the cause."""


class StreamGDAError(ValueError):
    """Base of every error that bad input or bad settings can cause."""


class BadValueError(StreamGDAError):
    """A feature value, label or weight cannot be used. Nothing was learnt."""


class LimitError(StreamGDAError):
    """The input would take a model past one of its limits. Nothing was learnt."""


class SettingsError(StreamGDAError):
    """A setting is invalid, or two models' settings do not fit each other."""


class ModelFileError(StreamGDAError):
    """Stored bytes are not a model, are damaged, or come from a newer format."""


class DataWarning(UserWarning):
    """The data was learnt, but a feature is probably not what the user meant."""
