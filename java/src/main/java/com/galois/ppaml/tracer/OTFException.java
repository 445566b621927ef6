package com.galois.ppaml.tracer;

/** The trace could not be written. */
public class OTFException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public OTFException() {
        this("The trace could not be written.");
    }

    public OTFException(String message) {
        super(message);
    }
}
