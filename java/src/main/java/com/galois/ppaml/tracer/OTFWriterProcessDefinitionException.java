package com.galois.ppaml.tracer;

/** The main process could not be defined. */
public class OTFWriterProcessDefinitionException extends OTFWriterException {
    private static final long serialVersionUID = 1;

    public OTFWriterProcessDefinitionException() {
        this("The main process could not be defined.");
    }

    public OTFWriterProcessDefinitionException(String message) {
        super(message);
    }
}
