{-# LANGUAGE ExistentialQuantification #-}

-- | The exceptions. A handler for any of them also catches those below it.
module PPAML.Tracer.Exceptions
  ( TracerException (..),
    OTFException (..),
    OTFManagerException (..),
    OTFWriterException (..),
    TimingException (..),
    TraceBaseUndefined (..),
    OTFManagerInitializationFailure (..),
    OTFWriterInitializationFailure (..),
    OTFPhaseDefinitionFailure (..),
    OTFPhaseEntryFailure (..),
    OTFPhaseExitFailure (..),
    OTFWriterCloseFailure (..),
    OTFTraceResolutionFailure (..),
    OTFProcessDefinitionFailure (..),
    ClockAcquisitionFailure (..),
  )
where

import Control.Exception (Exception (..), SomeException)
import Data.Typeable (cast)

-- | Any failure of tracing.
data TracerException = forall e. (Exception e) => TracerException e

instance Show TracerException where
  showsPrec precedence (TracerException inner) = showsPrec precedence inner

instance Exception TracerException

fromTracerException :: (Exception e) => SomeException -> Maybe e
fromTracerException thrown = fromException thrown >>= \(TracerException inner) -> cast inner

-- | The trace could not be written.
data OTFException = forall e. (Exception e) => OTFException e

instance Show OTFException where
  showsPrec precedence (OTFException inner) = showsPrec precedence inner

instance Exception OTFException where
  toException = toException . TracerException
  fromException = fromTracerException

fromOTFException :: (Exception e) => SomeException -> Maybe e
fromOTFException thrown = fromException thrown >>= \(OTFException inner) -> cast inner

-- | The trace's files could not be managed.
data OTFManagerException = forall e. (Exception e) => OTFManagerException e

instance Show OTFManagerException where
  showsPrec precedence (OTFManagerException inner) = showsPrec precedence inner

instance Exception OTFManagerException where
  toException = toException . OTFException
  fromException = fromOTFException

fromOTFManagerException :: (Exception e) => SomeException -> Maybe e
fromOTFManagerException thrown = fromException thrown >>= \(OTFManagerException inner) -> cast inner

-- | The trace's writer failed.
data OTFWriterException = forall e. (Exception e) => OTFWriterException e

instance Show OTFWriterException where
  showsPrec precedence (OTFWriterException inner) = showsPrec precedence inner

instance Exception OTFWriterException where
  toException = toException . OTFException
  fromException = fromOTFException

fromOTFWriterException :: (Exception e) => SomeException -> Maybe e
fromOTFWriterException thrown = fromException thrown >>= \(OTFWriterException inner) -> cast inner

-- | A call could not be timed.
data TimingException = forall e. (Exception e) => TimingException e

instance Show TimingException where
  showsPrec precedence (TimingException inner) = showsPrec precedence inner

instance Exception TimingException where
  toException = toException . TracerException
  fromException = fromTracerException

fromTimingException :: (Exception e) => SomeException -> Maybe e
fromTimingException thrown = fromException thrown >>= \(TimingException inner) -> cast inner

-- | No base was given, and PPAMLTRACER_TRACE_BASE is unset or empty.
newtype TraceBaseUndefined = TraceBaseUndefined String
  deriving (Eq, Show)

instance Exception TraceBaseUndefined where
  toException = toException . TracerException
  fromException = fromTracerException

-- | Kept from 2014; nothing causes it now.
newtype OTFManagerInitializationFailure = OTFManagerInitializationFailure String
  deriving (Eq, Show)

instance Exception OTFManagerInitializationFailure where
  toException = toException . OTFManagerException
  fromException = fromOTFManagerException

-- | The trace could not be created or joined.
newtype OTFWriterInitializationFailure = OTFWriterInitializationFailure String
  deriving (Eq, Show)

instance Exception OTFWriterInitializationFailure where
  toException = toException . OTFWriterException
  fromException = fromOTFWriterException

-- | A phase, key or counter could not be defined, or a lane named.
newtype OTFPhaseDefinitionFailure = OTFPhaseDefinitionFailure String
  deriving (Eq, Show)

instance Exception OTFPhaseDefinitionFailure where
  toException = toException . OTFWriterException
  fromException = fromOTFWriterException

-- | A start, sample or finished call was refused or lost.
newtype OTFPhaseEntryFailure = OTFPhaseEntryFailure String
  deriving (Eq, Show)

instance Exception OTFPhaseEntryFailure where
  toException = toException . OTFWriterException
  fromException = fromOTFWriterException

-- | A stop was lost, or its values were refused.
newtype OTFPhaseExitFailure = OTFPhaseExitFailure String
  deriving (Eq, Show)

instance Exception OTFPhaseExitFailure where
  toException = toException . OTFWriterException
  fromException = fromOTFWriterException

-- | The trace could not be flushed or closed, or it lost events.
newtype OTFWriterCloseFailure = OTFWriterCloseFailure String
  deriving (Eq, Show)

instance Exception OTFWriterCloseFailure where
  toException = toException . OTFWriterException
  fromException = fromOTFWriterException

-- | A PPAMLTRACER_ variable has a bad value.
newtype OTFTraceResolutionFailure = OTFTraceResolutionFailure String
  deriving (Eq, Show)

instance Exception OTFTraceResolutionFailure where
  toException = toException . OTFWriterException
  fromException = fromOTFWriterException

-- | Kept from 2014; nothing causes it now.
newtype OTFProcessDefinitionFailure = OTFProcessDefinitionFailure String
  deriving (Eq, Show)

instance Exception OTFProcessDefinitionFailure where
  toException = toException . OTFWriterException
  fromException = fromOTFWriterException

-- | Kept from 2014; nothing causes it now.
newtype ClockAcquisitionFailure = ClockAcquisitionFailure String
  deriving (Eq, Show)

instance Exception ClockAcquisitionFailure where
  toException = toException . TimingException
  fromException = fromTimingException
