package com.galois.ppaml.tracer;

/** The trace's writer failed. */
public class OTFWriterException extends OTFException {
    private static final long serialVersionUID = 1;

    public OTFWriterException() {
        this("The trace's writer failed.");
    }

    public OTFWriterException(String message) {
        super(message);
    }
}
