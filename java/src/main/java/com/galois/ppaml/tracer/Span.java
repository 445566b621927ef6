package com.galois.ppaml.tracer;

/** A running call, from {@link Phase#running} or {@link Phase#begin}. Ending it again does nothing. */
public interface Span extends AutoCloseable {
    /** Ends the call, with values on it. */
    void end(Values values);

    /** Ends the call. */
    @Override
    default void close() {
        end(Values.NONE);
    }
}
