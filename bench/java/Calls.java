package bench;

import com.galois.ppaml.tracer.ExplicitlyConfiguredTracer;
import com.galois.ppaml.tracer.Phase;
import com.galois.ppaml.tracer.Span;
import com.galois.ppaml.tracer.Tracer;
import java.io.IOException;
import java.nio.file.Paths;
import java.util.Arrays;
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
    static final boolean TIMES_PAUSES = System.getenv("PAUSES") != null;

    @StackTrace(false)
    static final class Step extends Event {}

    private int count = COUNT;
    private int[] pauses = {};
    private long lastMark;

    public Calls() {}

    /** Calls CASE COUNT, for the figures that JMH does not give. */
    public static void main(String[] arguments) throws Exception {
        Calls calls = new Calls();
        int count = Integer.parseInt(arguments[1]);
        calls.pauses = new int[TIMES_PAUSES ? count : 0];
        long elapsed = 0;
        for (int turns : new int[] {200_000, 200_000, 200_000, count}) {
            calls.count = turns;
            long started = System.nanoTime();
            Calls.class.getMethod(arguments[0]).invoke(calls);
            elapsed = System.nanoTime() - started;
        }
        int[] pauses = calls.pauses;
        Arrays.sort(pauses);
        System.out.println(pauses.length == 0 ? elapsed + " 0" : pauses[count - count / 1000 - 1] + " " + pauses[count - 1]);
    }

    /** Ends a turn. The JIT drops all this unless pauses are wanted. */
    private void mark(int turn) {
        if (TIMES_PAUSES) {
            long now = System.nanoTime();
            pauses[turn] = turn == 0 ? 0 : (int) (now - lastMark);
            lastMark = now;
        }
    }

    /** Keeps the removal of the last iteration's files out of the measurement. */
    @TearDown(Level.Iteration)
    public void removeFiles() {
        Paths.get("trace.1.events").toFile().delete();
        Paths.get("trace.jfr").toFile().delete();
    }

    @Benchmark
    public long clock() {
        long sum = 0;
        for (int i = 0; i < count; mark(i++)) {
            sum += System.nanoTime() - System.nanoTime();
        }
        return sum;
    }

    @Benchmark
    public void running() {
        try (Tracer tracer = new ExplicitlyConfiguredTracer("trace")) {
            Phase phase = tracer.createPhase("step");
            for (int i = 0; i < count; mark(i++)) {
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
            for (int i = 0; i < count; mark(i++)) {
                Step step = new Step();
                step.begin();
                step.commit();
            }
            recording.stop();
        }
    }
}
