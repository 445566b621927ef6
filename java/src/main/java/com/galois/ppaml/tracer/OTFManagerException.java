package com.galois.ppaml.tracer;

/** The trace's files could not be managed. */
public class OTFManagerException extends OTFException {
    private static final long serialVersionUID = 1;

    public OTFManagerException() {
        this("The trace's files could not be managed.");
    }

    public OTFManagerException(String message) {
        super(message);
    }
}
