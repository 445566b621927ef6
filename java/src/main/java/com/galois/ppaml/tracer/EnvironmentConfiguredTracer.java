package com.galois.ppaml.tracer;

/** A tracer that takes its base from {@code PPAMLTRACER_TRACE_BASE}. */
public class EnvironmentConfiguredTracer extends NativeTracer {
    /** Throws {@link UndefinedTracerBasePathException} if the variable is unset or empty. */
    public EnvironmentConfiguredTracer() {
        this(new Options());
    }

    public EnvironmentConfiguredTracer(Options options) {
        super(null, options);
    }
}
