package com.galois.ppaml.tracer;

import java.util.Objects;

/** A tracer that writes {@code BASE.otf} and its companions, for a base given in code. */
public class ExplicitlyConfiguredTracer extends NativeTracer {
    /** Joins the trace at this base if it is in use, and otherwise replaces it. */
    public ExplicitlyConfiguredTracer(String reportNameBase) {
        this(reportNameBase, new Options());
    }

    public ExplicitlyConfiguredTracer(String reportNameBase, Options options) {
        super(Objects.requireNonNull(reportNameBase, "reportNameBase"), options);
    }
}
