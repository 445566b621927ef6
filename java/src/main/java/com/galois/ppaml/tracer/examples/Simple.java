package com.galois.ppaml.tracer.examples;

import com.galois.ppaml.tracer.EnvironmentConfiguredTracer;
import com.galois.ppaml.tracer.ExplicitlyConfiguredTracer;
import com.galois.ppaml.tracer.Phase;
import com.galois.ppaml.tracer.Tracer;

/** Traces two recursive functions, to {@code PPAMLTRACER_TRACE_BASE} or else to "simple". */
public final class Simple {
    private Simple() {}

    private static long factorial(Phase phase, int n) {
        return phase.get(() -> n == 0 ? 1 : n * factorial(phase, n - 1));
    }

    private static long fibonacci(Phase phase, int n) {
        return phase.get(() -> n < 2 ? n : fibonacci(phase, n - 1) + fibonacci(phase, n - 2));
    }

    public static void main(String[] arguments) {
        boolean hasBase = !System.getenv().getOrDefault("PPAMLTRACER_TRACE_BASE", "").isEmpty();
        try (Tracer tracer = hasBase ? new EnvironmentConfiguredTracer() : new ExplicitlyConfiguredTracer("simple")) {
            System.out.println("20! = " + factorial(tracer.createPhase("factorial"), 20));
            System.out.println("F(20) = " + fibonacci(tracer.createPhase("fibonacci"), 20));
        }
    }
}
