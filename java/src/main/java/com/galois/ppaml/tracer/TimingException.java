package com.galois.ppaml.tracer;

/** A call could not be timed. */
public class TimingException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public TimingException() {
        this("A call could not be timed.");
    }

    public TimingException(String message) {
        super(message);
    }
}
