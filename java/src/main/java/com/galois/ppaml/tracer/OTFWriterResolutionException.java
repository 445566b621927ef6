package com.galois.ppaml.tracer;

/** The timer resolution could not be written. */
public class OTFWriterResolutionException extends OTFWriterException {
    private static final long serialVersionUID = 1;

    public OTFWriterResolutionException() {
        this("The timer resolution could not be written.");
    }

    public OTFWriterResolutionException(String message) {
        super(message);
    }
}
