package com.galois.ppaml.tracer;

/** The trace could not be flushed or closed, or it lost events. */
public class OTFWriterCloseException extends OTFWriterException {
    private static final long serialVersionUID = 1;

    public OTFWriterCloseException() {
        this("The trace could not be flushed or closed, or it lost events.");
    }

    public OTFWriterCloseException(String message) {
        super(message);
    }
}
