package com.galois.ppaml.tracer;

/** A phase, key or counter could not be defined. */
public class OTFWriterPhaseDefinitionException extends OTFWriterException {
    private static final long serialVersionUID = 1;

    public OTFWriterPhaseDefinitionException() {
        this("A phase, key or counter could not be defined.");
    }

    public OTFWriterPhaseDefinitionException(String message) {
        super(message);
    }
}
