package bench;

import com.galois.ppaml.tracer.ExplicitlyConfiguredTracer;
import com.galois.ppaml.tracer.Phase;
import com.galois.ppaml.tracer.Span;
import com.galois.ppaml.tracer.Tracer;
import java.io.IOException;
import java.nio.file.Paths;
import java.util.concurrent.TimeUnit;
import jdk.jfr.Event;
import jdk.jfr.Recording;
import jdk.jfr.StackTrace;
import org.openjdk.jmh.annotations.*;

/** The Java counterpart of calls.c. Each iteration runs from opening a trace to closing it. */
@State(Scope.Thread)
@BenchmarkMode(Mode.SingleShotTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@OperationsPerInvocation(Calls.COUNT)
@Warmup(iterations = 4)
@Measurement(iterations = 5)
@Fork(1)
public class Calls {
    static final int COUNT = 2_000_000;

    @StackTrace(false)
    static final class Step extends Event {}

    public Calls() {}

    /** Keeps the removal of the last iteration's files out of the measurement. */
    @TearDown(Level.Iteration)
    public void removeFiles() {
        Paths.get("trace.1.events").toFile().delete();
        Paths.get("trace.jfr").toFile().delete();
    }

    @Benchmark
    public long clock() {
        long sum = 0;
        for (int i = 0; i < COUNT; i++) {
            sum += System.nanoTime() - System.nanoTime();
        }
        return sum;
    }

    @Benchmark
    public void running() {
        try (Tracer tracer = new ExplicitlyConfiguredTracer("trace")) {
            Phase phase = tracer.createPhase("step");
            for (int i = 0; i < COUNT; i++) {
                try (Span call = phase.running()) {
                    // The empty call is what is measured.
                }
            }
        }
    }

    @Benchmark
    public void jfr() throws IOException {
        try (Recording recording = new Recording()) {
            recording.enable(Step.class);
            recording.setDestination(Paths.get("trace.jfr"));
            recording.start();
            for (int i = 0; i < COUNT; i++) {
                Step step = new Step();
                step.begin();
                step.commit();
            }
            recording.stop();
        }
    }
}
