package com.galois.ppaml.tracer;

/** No base was given, and PPAMLTRACER_TRACE_BASE is unset or empty. */
public class UndefinedTracerBasePathException extends ConfigurationException {
    private static final long serialVersionUID = 1;

    public UndefinedTracerBasePathException() {
        this("No base was given, and PPAMLTRACER_TRACE_BASE is unset or empty.");
    }

    public UndefinedTracerBasePathException(String message) {
        super(message);
    }
}
