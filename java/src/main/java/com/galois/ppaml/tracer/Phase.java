package com.galois.ppaml.tracer;

import java.time.Duration;
import java.time.Instant;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Supplier;

/** A named kind of work, from {@link Tracer#createPhase}. Calls nest on each thread, platform or virtual. */
public final class Phase implements AutoCloseable {
    /** The phase, or its tracer, has been closed. */
    public static class ClosedException extends IllegalStateException {
        private static final long serialVersionUID = 1;

        public ClosedException() {
            this("the phase is closed");
        }

        public ClosedException(String message) {
            super(message);
        }
    }

    private final long tracer;
    private final long id;
    private volatile boolean closed;

    Phase(long tracer, long id) {
        this.tracer = tracer;
        this.id = id;
    }

    /** Starts a call on this thread. */
    public void start() {
        start(Values.NONE);
    }

    /** Starts a call, with values on it. If they are refused, no call starts. */
    public void start(Values values) {
        checkOpen();
        long task = Threads.currentTask();
        if (values != Values.NONE) {
            Native.startWith(tracer, id, task, values.encode());
        } else if (task == Native.NO_TASK) {
            Native.start(tracer, id);
        } else {
            Native.startTask(tracer, id, task);
        }
    }

    /** Stops this thread's latest open call of the phase, or else the latest in the process. */
    public void stop() {
        stop(Values.NONE);
    }

    /** Stops a call, with values on it. If they are refused, it stops without them. */
    public void stop(Values values) {
        checkOpen();
        stopEvenIfRetired(values);
    }

    private void stopEvenIfRetired(Values values) {
        long task = Threads.currentTask();
        if (values != Values.NONE) {
            Native.stopWith(tracer, id, task, values.encode());
        } else if (task == Native.NO_TASK) {
            Native.stop(tracer, id);
        } else {
            Native.stopTask(tracer, id, task);
        }
    }

    /** Starts a call for a try-with-resources block on this thread. */
    public Span running() {
        return running(Values.NONE);
    }

    public Span running(Values values) {
        start(values);
        return new Span() {
            private boolean ended;

            @Override
            public void end(Values last) {
                if (!ended) {
                    ended = true;
                    stopEvenIfRetired(last);
                }
            }
        };
    }

    /** Starts a call that may overlap others, and may end on any thread. */
    public Span begin() {
        return begin(null, Values.NONE);
    }

    /** As {@link #begin()}, with values, and on a lane of this name unless it is null. */
    public Span begin(String lane, Values values) {
        checkOpen();
        long span = Native.begin(tracer, id, Native.optionalUtf8(lane), values.encode());
        AtomicBoolean ended = new AtomicBoolean();
        return last -> {
            if (!ended.getAndSet(true)) {
                Native.end(tracer, span, last.encode());
            }
        };
    }

    /** Times {@code work} as one call. */
    public void run(Runnable work) {
        Span call = running();
        try {
            work.run();
        } finally {
            endUnlessClosed(call);
        }
    }

    /** Times {@code work} as one call, and returns its result. */
    public <T> T get(Supplier<T> work) {
        Span call = running();
        try {
            return work.get();
        } finally {
            endUnlessClosed(call);
        }
    }

    /** Times from now until the stage that {@code work} returns completes, on whichever thread. */
    public <T> CompletionStage<T> runAsync(Supplier<? extends CompletionStage<T>> work) {
        Span call = begin();
        try {
            // Cancelling the stage that we return must not skip the one that ends the call.
            return work.get().whenComplete((result, failure) -> endUnlessClosed(call)).thenApply(result -> result);
        } catch (Throwable failure) {
            // Other JVM languages throw checked exceptions without declaring them.
            endUnlessClosed(call);
            throw failure;
        }
    }

    /** Closing the tracer has ended the call already, and must not cost the work its result. */
    private static void endUnlessClosed(Span call) {
        try {
            call.close();
        } catch (ClosedException closedMeanwhile) {
            return;
        }
    }

    /** Records a call that has already finished, with times from {@link System#nanoTime}. */
    public void record(String lane, long startNanos, long endNanos, Values values) {
        record(lane, false, startNanos, endNanos, values);
    }

    /** Records a call that has already finished, with times from the wall clock. */
    public void record(String lane, Instant start, Instant end, Values values) {
        record(lane, true, sinceEpoch(start), sinceEpoch(end), values);
    }

    private static long sinceEpoch(Instant time) {
        return Duration.between(Instant.EPOCH, time).toNanos();
    }

    private void record(String lane, boolean sinceEpoch, long start, long end, Values values) {
        checkOpen();
        Native.record(tracer, id, Native.utf8(lane), sinceEpoch, start, end, values.encode());
    }

    /** Retires this object, which is optional. A block that is running still ends its call. */
    @Override
    public void close() {
        closed = true;
    }

    private void checkOpen() {
        if (closed) {
            throw new ClosedException();
        }
    }
}
