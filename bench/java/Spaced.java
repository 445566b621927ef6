package bench;

import com.galois.ppaml.tracer.ExplicitlyConfiguredTracer;
import com.galois.ppaml.tracer.Phase;
import com.galois.ppaml.tracer.Span;
import com.galois.ppaml.tracer.Tracer;
import java.io.IOException;
import java.nio.file.Paths;
import java.util.Arrays;
import jdk.jfr.Recording;

/** Spaced CASE COUNT: 300 phases, and a microsecond of work after each event. */
public final class Spaced {
    private static final int PHASES = 300;
    private static final int BLOCK = 1200;
    private static final Phase[] phases = new Phase[PHASES];
    private static long state = 1;
    private static int steps = 10_000;

    private Spaced() {}

    private static void work() {
        long value = state;
        for (int step = steps; step > 0; step--) {
            value = (value ^ value >>> 29) * 6364136223846793005L;
        }
        state = value;
    }

    private static void bare() {
        for (int turn = 0; turn < BLOCK; turn++) {
            work();
            work();
        }
    }

    private static void clock() {
        for (int turn = 0; turn < BLOCK; turn++) {
            System.nanoTime();
            work();
            System.nanoTime();
            work();
        }
    }

    private static void running() {
        for (int turn = 0; turn < BLOCK; turn++) {
            try (Span call = phases[turn % PHASES].running()) {
                work();
            }
            work();
        }
    }

    private static void jfr() {
        for (int turn = 0; turn < BLOCK; turn++) {
            Calls.Step step = new Calls.Step();
            step.begin();
            work();
            step.commit();
            work();
        }
    }

    private static long nanoseconds(Runnable act) {
        long started = System.nanoTime();
        act.run();
        return System.nanoTime() - started;
    }

    private static long added(Runnable block, int count) {
        long added = 0;
        for (int left = count; left > 0; left -= BLOCK) {
            added += nanoseconds(block) - nanoseconds(Spaced::bare);
        }
        return added;
    }

    public static void main(String[] arguments) throws IOException {
        long least = Long.MAX_VALUE;
        for (int round = 0; round < 5000; round++) {
            least = Math.min(least, nanoseconds(Spaced::work));
        }
        steps = (int) (steps * 1000L / least + 1);
        boolean isJfr = arguments[0].equals("jfr");
        Runnable block = isJfr ? Spaced::jfr : arguments[0].equals("clock") ? Spaced::clock : Spaced::running;
        try (Tracer tracer = new ExplicitlyConfiguredTracer("trace"); Recording recording = isJfr ? new Recording() : null) {
            Arrays.setAll(phases, number -> tracer.createPhase("function_" + number));
            if (isJfr) {
                recording.enable(Calls.Step.class);
                recording.setDestination(Paths.get("trace.jfr"));
                recording.start();
            }
            // The first round warms up.
            added(block, 360_000);
            long added = added(block, Integer.parseInt(arguments[1]));
            System.out.println(added + nanoseconds(isJfr ? recording::stop : tracer::flush) + " 0");
        }
    }
}
