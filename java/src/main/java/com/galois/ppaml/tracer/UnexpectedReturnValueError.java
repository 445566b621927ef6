package com.galois.ppaml.tracer;

/** The native library gave a result that has no meaning. */
public class UnexpectedReturnValueError extends Error {
    private static final long serialVersionUID = 1;

    public UnexpectedReturnValueError() {
        this("The native library gave a result that has no meaning.");
    }

    public UnexpectedReturnValueError(String message) {
        super(message);
    }
}
