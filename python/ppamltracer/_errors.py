"""The exceptions. Those of 2014 that nothing can cause any more remain, for programs that name them."""


class TracerError(Exception):
    """Tracing failed."""

    def __str__(self) -> str:
        return super().__str__() or type(self).__doc__ or "Tracing failed."


class ConfigurationError(TracerError):
    """A PPAMLTRACER_ variable has a bad value."""


class UndefinedTracerBasePathError(ConfigurationError):
    """No base was given, and PPAMLTRACER_TRACE_BASE is unset or empty."""


class ClosedError(TracerError):
    """The tracer is not open, or the phase's `with` block has ended."""


class InvalidArgumentError(TracerError, ValueError):
    """A name, value or time was refused."""


class ReadError(TracerError):
    """The trace could not be read."""


class OTFError(TracerError):
    """The trace could not be written."""


class OTFManagerError(OTFError):
    """The trace's files could not be managed."""


class OTFManagerInitializationError(OTFManagerError):
    """The file manager could not be set up."""


class OTFWriterError(OTFError):
    """The trace's writer failed."""


class OTFWriterInitializationError(OTFWriterError):
    """The trace could not be created or joined."""


class OTFWriterPhaseDefinitionError(OTFWriterError):
    """A phase, key or counter could not be defined."""


class OTFWriterEntryError(OTFWriterError):
    """An event could not be recorded, and is counted as lost."""


class OTFWriterExitError(OTFWriterError):
    """A stop could not be recorded, and is counted as lost."""


class OTFWriterCloseError(OTFWriterError):
    """The trace could not be flushed or closed, or it lost events."""


class OTFWriterResolutionError(OTFWriterError):
    """The timer resolution could not be written."""


class OTFWriterProcessDefinitionError(OTFWriterError):
    """The main process could not be defined."""


class TimingError(TracerError):
    """A call could not be timed."""


class ClockAcquisitionError(TimingError):
    """The clock could not be read."""


class UnwrappedCErrorWarning(Warning):
    """The native library gave an error that has no exception."""


def is_failure(error: object) -> bool:
    """Ctrl-C is none, even where compiled code has made another error of it."""
    return isinstance(error, Exception) and not isinstance(error.__cause__, KeyboardInterrupt)
