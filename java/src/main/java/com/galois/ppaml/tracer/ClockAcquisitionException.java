package com.galois.ppaml.tracer;

/** The clock could not be read. */
public class ClockAcquisitionException extends TimingException {
    private static final long serialVersionUID = 1;

    public ClockAcquisitionException() {
        this("The clock could not be read.");
    }

    public ClockAcquisitionException(String message) {
        super(message);
    }
}
