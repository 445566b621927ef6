-- |
-- Marks the phases of a program, and records their calls in a trace that survives a crash.
--
-- > main = withTracer "trace" $ \tracer ->
-- >   withPhase tracer "sum" $ \phase ->
-- >     withPhaseRunning phase (pure (sum [1 .. 10000000 :: Int])) >>= print
--
-- = Laziness and timing
--
-- A call lasts as long as its action runs, and an action such as @pure (expensive x)@ returns at
-- once, leaving a thunk. Whoever forces that thunk later pays for it, perhaps in another phase.
-- 'withPhaseRunning' therefore evaluates the result to normal form before the call ends.
-- 'withPhaseRunning_' forces nothing: use it for effects, or for results that are infinite.
-- Neither can undo sharing, so a value that has been evaluated before costs nothing.
--
-- = Threads and exceptions
--
-- Each Haskell thread has a lane of its own, whichever system threads run it. A call ends however
-- its action does, asynchronous exceptions included. Using a handle after its tracer has closed
-- throws, so wait inside 'withTracer' for the threads that record. The main thread and those from
-- @forkOS@ have CPU times; those from @forkIO@ share system threads, and have none.
module PPAML.Tracer
  ( -- * Tracers
    Tracer,
    TracerHandle,
    withTracer,
    withTracer',
    withTracerOptions,
    withBudgetedTracer,
    Options (..),
    Resolution (..),
    defaultOptions,
    flushTracer,
    withLane,

    -- * Phases
    Phase,
    PhaseHandle,
    withPhase,
    withPhaseRunning,
    withPhaseRunning_,
    withPhaseValues,
    startPhase,
    stopPhase,

    -- * Spans and finished calls
    Span,
    beginSpan,
    endSpan,
    Clock (..),
    recordCall,

    -- * Values and counters
    Key,
    newKey,
    Value (..),
    Counter,
    newCounter,
    sampleCounter,

    -- * Exceptions
    module PPAML.Tracer.Exceptions,
  )
where

import Control.DeepSeq (NFData, force)
import Control.Exception (bracket_, evaluate, onException)
import Data.Word (Word64)
import Foreign (ForeignPtr, Ptr, allocaBytes, callocBytes, fillBytes, mallocForeignPtrBytes, nullPtr, pokeByteOff, withForeignPtr)
import Foreign.C (CDouble (..), CInt, CSize, CString)
import GHC.Stack (HasCallStack, SrcLoc (..), callStack, getCallStack)
import PPAML.Tracer.Bracket (timed)
import PPAML.Tracer.Exceptions
import PPAML.Tracer.Foreign (Phase, Tracer)
import qualified PPAML.Tracer.Foreign as C
import PPAML.Tracer.Marshal

-- | An open trace.
type TracerHandle = Ptr Tracer

-- | A named kind of work.
type PhaseHandle = Ptr Phase

-- | The length of a tick.
data Resolution = Microseconds | Nanoseconds
  deriving (Eq, Show)

-- | Settings, to be made by updating 'defaultOptions'. 'Nothing' takes the value from the environment.
data Options = Options
  { optionBase :: Maybe FilePath,
    optionResolution :: Maybe Resolution,
    -- | A disabled tracer writes no files, and all its calls succeed.
    optionEnabled :: Maybe Bool,
    -- | A local folder for the side files.
    optionSideDir :: Maybe FilePath,
    -- | Processes with the same run id join one trace, even one after another.
    optionRunId :: Maybe String
  }
  deriving (Eq, Show)

-- | Everything from the environment.
defaultOptions :: Options
defaultOptions = Options Nothing Nothing Nothing Nothing Nothing

-- | Traces to @BASE.otf@ and its companions.
withTracer :: FilePath -> (TracerHandle -> IO a) -> IO a
withTracer base = withTracerOptions defaultOptions {optionBase = Just base}

-- | Traces to the base in @PPAMLTRACER_TRACE_BASE@.
withTracer' :: (TracerHandle -> IO a) -> IO a
withTracer' = withTracerOptions defaultOptions

-- | Traces with these options. Closing throws 'OTFWriterCloseFailure' if any event was lost.
withTracerOptions :: Options -> (TracerHandle -> IO a) -> IO a
withTracerOptions = withBudgetedTracer 0

-- | The same, and a new trace stays within so many bytes: beyond half of them, short calls are
-- folded into figures. With 0, the budget comes from @PPAMLTRACER_MAX_SIZE@, if that is set.
withBudgetedTracer :: Word64 -> Options -> (TracerHandle -> IO a) -> IO a
withBudgetedTracer maxSize options use = do
  -- Never freed, so that a handle that outlives this gives an error.
  tracer <- callocBytes C.tracerSize
  task <- claimSystemThread >> currentTask
  let open = withOptions options maxSize task (C.tracerInitWith tracer) >>= raise
      raise 0 = pure ()
      raise 3 = failWith OTFTraceResolutionFailure
      raise 5 = failWith TraceBaseUndefined
      raise _ = failWith OTFWriterInitializationFailure
  bracket_ (onOneThread open) (onOneThread (check OTFWriterCloseFailure (C.tracerDone tracer))) (use tracer)

withOptions :: Options -> Word64 -> Word64 -> (Ptr C.Options -> IO a) -> IO a
withOptions options maxSize mainTask use =
  allocaBytes C.optionsSize $ \struct ->
    withPath (optionBase options) $ \base ->
      withPath (optionSideDir options) $ \sideDir ->
        withOptionalName (optionRunId options) $ \runId -> do
          fillBytes struct 0 C.optionsSize
          pokeByteOff struct C.optionsBaseOffset base
          pokeByteOff struct C.optionsSideDirOffset sideDir
          pokeByteOff struct C.optionsRunIdOffset runId
          pokeByteOff struct C.optionsResolutionOffset (maybe 0 resolution (optionResolution options))
          pokeByteOff struct C.optionsEnabledOffset (maybe 0 enabled (optionEnabled options))
          pokeByteOff struct C.optionsMainTaskOffset mainTask
          pokeByteOff struct C.optionsBindingCostNsOffset callCost
          pokeByteOff struct C.optionsMaxSizeOffset maxSize
          use struct
  where
    -- What the exception handler and the foreign calls add, roughly.
    callCost = 10 :: Word64
    resolution Microseconds = C.resolutionUs
    resolution Nanoseconds = C.resolutionNs
    enabled isOn = if isOn then C.enabled else C.disabled

withOptionalName :: Maybe String -> (CString -> IO a) -> IO a
withOptionalName = maybe ($ nullPtr) withName

-- | Shows buffered events to other OTF tools. Surviving a crash does not depend on it.
flushTracer :: TracerHandle -> IO ()
flushTracer = onOneThread . check OTFWriterCloseFailure . C.tracerFlush

-- | Puts the calls that this thread starts during the action in a lane of this name.
-- Afterwards the thread's lane has no name, even if it had one before.
withLane :: TracerHandle -> String -> IO a -> IO a
withLane tracer name action = do
  task <- currentTask
  let setName bytes
        | task /= 0 = C.tracerNameTask tracer task bytes
        | bytes == nullPtr = C.tracerUnnameLane tracer
        | otherwise = C.tracerNameLane tracer bytes
      rename = onOneThread . check OTFPhaseDefinitionFailure . setName
  bracket_ (withName name rename) (rename nullPtr) action

-- | Supplies the phase of this name, located at the caller. This does not time anything.
withPhase :: HasCallStack => TracerHandle -> String -> (PhaseHandle -> IO a) -> IO a
withPhase tracer name use = do
  let (file, line) = case getCallStack callStack of
        (_, caller) : _ -> (srcLocFile caller, fromIntegral (srcLocStartLine caller))
        [] -> ("", 0)
      create phase = define name $ \bytes -> withName file $ \path -> C.phaseInitAt tracer phase bytes path line
  lastingPhase create >>= use

define :: String -> (CString -> IO CInt) -> IO ()
define name = onOneThread . check OTFPhaseDefinitionFailure . withName name

-- | Times the action as one call, together with evaluating its result to normal form.
withPhaseRunning :: (NFData a) => PhaseHandle -> IO a -> IO a
withPhaseRunning phase action = withPhaseRunning_ phase (action >>= evaluate . force)
{-# INLINE withPhaseRunning #-}

-- | Times the action as one call, and forces nothing.
withPhaseRunning_ :: PhaseHandle -> IO a -> IO a
withPhaseRunning_ = timed
{-# INLINE withPhaseRunning_ #-}

-- | As 'withPhaseRunning', with values on the call.
withPhaseValues :: (NFData a) => PhaseHandle -> [Value] -> IO a -> IO a
withPhaseValues phase values action = bracket_ (startPhase phase values) (stopPhase phase []) (action >>= evaluate . force)

-- | Starts a call on this thread. If the values are refused, the call ends at once, and this throws.
startPhase :: PhaseHandle -> [Value] -> IO ()
startPhase phase values = do
  task <- currentTask
  let start = if task == 0 then C.phaseStartWith phase else C.taskStartWith phase task
  withValues values $ \array count ->
    check OTFPhaseEntryFailure (start array count) `onException` stopWith phase task nullPtr 0

-- | Stops this thread's latest open call of the phase, or else the latest in the process.
stopPhase :: PhaseHandle -> [Value] -> IO ()
stopPhase phase values = do
  task <- currentTask
  withValues values $ \array -> check OTFPhaseExitFailure . stopWith phase task array

stopWith :: PhaseHandle -> Word64 -> Ptr C.Value -> CSize -> IO CInt
stopWith phase 0 = C.phaseStopWith phase
stopWith phase task = C.taskStopWith phase task

-- | A running call that may overlap others, and may end on any thread.
newtype Span = Span (ForeignPtr C.Span)

-- | Starts a span, on a lane of this name if one is given.
beginSpan :: PhaseHandle -> Maybe String -> [Value] -> IO Span
beginSpan phase lane values = fmap Span . filled C.spanSize $ \struct ->
  withOptionalName lane $ \name ->
    withValues values $ \array -> check OTFPhaseEntryFailure . C.spanBeginWith phase struct name array

-- | Ends a span. A second end counts as an unmatched stop.
endSpan :: Span -> [Value] -> IO ()
endSpan (Span struct) values = withForeignPtr struct $ \running ->
  withValues values $ \array -> check OTFPhaseExitFailure . C.spanEndWith running array

filled :: Int -> (Ptr a -> IO ()) -> IO (ForeignPtr a)
filled size fill = mallocForeignPtrBytes size >>= \struct -> struct <$ withForeignPtr struct fill

-- | What the nanoseconds of a finished call count from.
data Clock
  = -- | The system's @CLOCK_MONOTONIC@. GHC's own monotonic clock may start elsewhere.
    Monotonic
  | -- | The start of 1970.
    Epoch
  deriving (Eq, Show)

-- | Records a call that has already finished: its lane, its start and end in nanoseconds, and its values.
recordCall :: PhaseHandle -> String -> Clock -> (Word64, Word64) -> [Value] -> IO ()
recordCall phase lane clock (start, end) values = withName lane $ \name ->
  withValues values $ \array -> check OTFPhaseEntryFailure . C.phaseRecord phase name code start end array
  where
    code = if clock == Epoch then C.clockEpoch else C.clockMonotonic

-- | The key of this name, for values on calls.
newKey :: TracerHandle -> String -> IO Key
newKey tracer name = Key <$> filled C.keySize (define name . C.keyInit tracer)

-- | A series of numbers over time.
newtype Counter = Counter (ForeignPtr C.Counter)

-- | The counter of this name.
newCounter :: TracerHandle -> String -> IO Counter
newCounter tracer name = Counter <$> filled C.counterSize (define name . C.counterInit tracer)

-- | Records the counter's value now.
sampleCounter :: Counter -> Double -> IO ()
sampleCounter (Counter struct) value = withForeignPtr struct $ \counter ->
  check OTFPhaseEntryFailure (C.counterSample counter (CDouble value))
