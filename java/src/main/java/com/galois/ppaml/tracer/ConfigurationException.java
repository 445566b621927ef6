package com.galois.ppaml.tracer;

/** A setting is wrong, or the native library cannot be loaded. */
public class ConfigurationException extends RuntimeException {
    private static final long serialVersionUID = 1;

    public ConfigurationException() {
        this("A setting is wrong, or the native library cannot be loaded.");
    }

    public ConfigurationException(String message) {
        super(message);
    }
}
