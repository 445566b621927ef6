/**
 * Marks the phases of a program, and records their calls in a trace that survives a crash.
 *
 * <pre>{@code
 * try (Tracer tracer = new ExplicitlyConfiguredTracer("trace")) {
 *     Phase step = tracer.createPhase("step");
 *     try (Span call = step.running()) {
 *         // The work to be timed.
 *     }
 * }
 * }</pre>
 */
package com.galois.ppaml.tracer;
