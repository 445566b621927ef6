package com.galois.ppaml.tracer;

/** The trace could not be created or joined. */
public class OTFWriterInitializationException extends OTFWriterException {
    private static final long serialVersionUID = 1;

    public OTFWriterInitializationException() {
        this("The trace could not be created or joined.");
    }

    public OTFWriterInitializationException(String message) {
        super(message);
    }
}
