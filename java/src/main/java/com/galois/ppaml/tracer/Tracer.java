package com.galois.ppaml.tracer;

/** An open trace. Any thread may use it, and the phases and counters that it creates. */
public interface Tracer extends AutoCloseable {
    /** The phase of this name, located at the caller. */
    Phase createPhase(String name);

    /**
     * Ends the open calls as unfinished, and completes the files. Closing again does nothing.
     *
     * @throws OTFWriterCloseException if writing fails, or any event was lost
     */
    @Override
    void close();

    // The defaults keep implementations of the 2014 interface compiling.

    /** The counter of this name. */
    default Counter createCounter(String name) {
        throw new UnsupportedOperationException();
    }

    /**
     * Puts the calls that this thread starts from now on in a lane of this name. A virtual thread
     * keeps the lane until it passes null.
     */
    default void nameLane(String name) {
        throw new UnsupportedOperationException();
    }

    /** Shows buffered events to other OTF tools. Surviving a crash does not depend on it. */
    default void flush() {
        throw new UnsupportedOperationException();
    }
}
