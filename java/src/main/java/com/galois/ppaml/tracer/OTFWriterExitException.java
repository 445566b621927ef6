package com.galois.ppaml.tracer;

/** A stop could not be recorded, and is counted as lost. */
public class OTFWriterExitException extends OTFWriterException {
    private static final long serialVersionUID = 1;

    public OTFWriterExitException() {
        this("A stop could not be recorded, and is counted as lost.");
    }

    public OTFWriterExitException(String message) {
        super(message);
    }
}
