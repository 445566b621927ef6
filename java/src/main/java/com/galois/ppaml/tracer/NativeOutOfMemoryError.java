package com.galois.ppaml.tracer;

/** The native library ran out of memory. */
public class NativeOutOfMemoryError extends Error {
    private static final long serialVersionUID = 1;

    public NativeOutOfMemoryError() {
        this("The native library ran out of memory.");
    }

    public NativeOutOfMemoryError(String message) {
        super(message);
    }
}
