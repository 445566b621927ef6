package com.galois.ppaml.tracer;

/** A series of numbers over time, from {@link Tracer#createCounter}. */
public final class Counter {
    private final long tracer;
    private final long id;

    Counter(long tracer, long id) {
        this.tracer = tracer;
        this.id = id;
    }

    /** Records the counter's value now. */
    public void sample(double value) {
        Native.sample(tracer, id, value);
    }
}
