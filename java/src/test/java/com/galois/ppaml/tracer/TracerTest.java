package com.galois.ppaml.tracer;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The API's own rules. The repository's tests/ reads whole traces from the installed jar. */
class TracerTest {
    @TempDir
    Path folder;

    private Tracer open() {
        return new ExplicitlyConfiguredTracer(folder.resolve("t").toString());
    }

    private String lines(String file, String pattern) throws IOException {
        List<String> all = Files.readAllLines(folder.resolve(file));
        return all.stream().filter(line -> line.matches(pattern)).collect(Collectors.joining(" "));
    }

    @Test
    void helpersEndTheirCallsWhateverHappens() throws IOException {
        try (Tracer tracer = open(); Phase phase = tracer.createPhase("work")) {
            assertEquals(7, phase.get(() -> 7));
            assertThrows(ArithmeticException.class, () -> phase.run(() -> Math.floorDiv(1, 0)));
            try (Span call = phase.running(Values.of("n", 10))) {
                call.end(Values.of("n", 11));
            }
            assertThrows(IOException.class, () -> phase.runAsync(() -> throwUndeclared(new IOException())));
        }
        assertEquals("E1 L1 E1 L1 K4Y7Va E1 K4Y7Vb L1", lines("t.1.events", "[ELKN].*"));
        assertEquals("E1 L1", lines("t.2.events", "[ELKN].*"));
    }

    /** As Scala and Kotlin do. */
    @SuppressWarnings("unchecked")
    private static <T, E extends Throwable> T throwUndeclared(Throwable failure) throws E {
        throw (E) failure;
    }

    @Test
    void aCancelledStageStillEndsItsCall() throws IOException {
        CompletableFuture<Integer> work = new CompletableFuture<>();
        try (Tracer tracer = open()) {
            tracer.createPhase("work").runAsync(() -> work).toCompletableFuture().cancel(true);
            work.complete(1);
        }
        assertEquals("E1 L1", lines("t.2.events", "[ELKN].*"));
    }

    @Test
    void namesAreRealUtf8AndPhasesKnowTheirFile() throws IOException {
        try (Tracer tracer = open()) {
            tracer.createPhase("\uD83C\uDFB2");
        }
        assertEquals("DF1G0NM\"\uD83C\uDFB2\"X1", lines("t.0.def", "DF.*"));
        assertEquals("DSF1NM\"com/galois/ppaml/tracer/TracerTest.java\"", lines("t.0.def", "DSF.*"));
    }

    @Test
    void useAfterCloseThrowsAndClosingTwiceDoesNot() {
        Tracer tracer = open();
        Phase closed = tracer.createPhase("a");
        Phase outlived = tracer.createPhase("b");
        closed.close();
        closed.close();
        assertThrows(Phase.ClosedException.class, closed::start);
        tracer.close();
        tracer.close();
        assertThrows(Phase.ClosedException.class, outlived::stop);
        assertThrows(IllegalStateException.class, () -> tracer.createPhase("c"));
    }

    @Test
    void aBlockOutlivesItsPhaseAndItsTracer() throws IOException {
        Tracer tracer = open();
        Phase retired = tracer.createPhase("a");
        retired.run(retired::close);
        assertEquals(7, tracer.createPhase("b").get(() -> {
            tracer.close();
            return 7;
        }));
        assertEquals("E1 L1 E2 K2Y7V1 L2", lines("t.1.events", "[ELKN].*"));
    }

    @Test
    void failuresHaveTheirOwnExceptions() {
        String missing = folder.resolve("missing/t").toString();
        OTFException failure = assertThrows(OTFWriterInitializationException.class, () -> new ExplicitlyConfiguredTracer(missing));
        assertTrue(failure.getMessage().contains(missing + ".0.def: No such file"));
        assertThrows(UndefinedTracerBasePathException.class, EnvironmentConfiguredTracer::new);
        try (Tracer tracer = open()) {
            assertThrows(NullPointerException.class, () -> tracer.createPhase(null));
            Phase phase = tracer.createPhase("a");
            Instant now = Instant.now();
            assertThrows(IllegalArgumentException.class, () -> phase.record("x", now, now.minusSeconds(1), Values.NONE));
        }
    }

    @Test
    void optionsReachTheTrace() throws IOException {
        try (Tracer off = new EnvironmentConfiguredTracer(new Options().enabled(false))) {
            off.createPhase("a").runAsync(() -> CompletableFuture.completedFuture(1));
        }
        Options options = new Options().resolution(Options.Resolution.NANOSECONDS).runId("job").sideDir(folder.toString());
        try (Tracer tracer = new ExplicitlyConfiguredTracer(folder.resolve("t").toString(), options)) {
            assertFalse(Files.exists(folder.resolve("t.1.side")));
        }
        assertEquals("DTR3b9aca00", lines("t.0.def", "DTR.*"));
        assertTrue(lines("t.0.def", "DCMT.*").contains("run=job"));
    }
}
