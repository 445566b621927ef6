package com.galois.ppaml.tracer;

/** An event could not be recorded, and is counted as lost. */
public class OTFWriterEntryException extends OTFWriterException {
    private static final long serialVersionUID = 1;

    public OTFWriterEntryException() {
        this("An event could not be recorded, and is counted as lost.");
    }

    public OTFWriterEntryException(String message) {
        super(message);
    }
}
