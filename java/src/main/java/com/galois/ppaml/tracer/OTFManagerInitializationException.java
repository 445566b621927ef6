package com.galois.ppaml.tracer;

/** The file manager could not be set up. */
public class OTFManagerInitializationException extends OTFManagerException {
    private static final long serialVersionUID = 1;

    public OTFManagerInitializationException() {
        this("The file manager could not be set up.");
    }

    public OTFManagerInitializationException(String message) {
        super(message);
    }
}
