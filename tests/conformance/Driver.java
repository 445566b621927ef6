import com.galois.ppaml.tracer.EnvironmentConfiguredTracer;
import com.galois.ppaml.tracer.OTFWriterInitializationException;
import com.galois.ppaml.tracer.Phase;
import com.galois.ppaml.tracer.Span;
import com.galois.ppaml.tracer.Tracer;
import com.galois.ppaml.tracer.Values;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.util.ArrayList;
import java.util.List;
import java.util.Scanner;

final class Driver {
    private static final Instant START = Instant.ofEpochSecond(1_000_000_000);
    private static final List<Span> SPANS = new ArrayList<>();

    private static String decode(String field) {
        byte[] bytes = new byte[field.length() / 2];
        for (int i = 0; i < bytes.length; i++) {
            bytes[i] = (byte) Integer.parseInt(field.substring(2 * i + 1, 2 * i + 3), 16);
        }
        return new String(bytes, StandardCharsets.UTF_8);
    }

    private static void perform(Tracer tracer, String operation, String name, int number, String kind, String text) {
        Values values = kind.equals("int") ? Values.of("key", Long.parseLong(text))
                : kind.equals("float") ? Values.of("key", Double.parseDouble(text))
                : kind.equals("text") ? Values.of("key", text) : Values.NONE;
        Phase phase = tracer.createPhase(name);
        switch (operation) {
            case "start": phase.start(values); break;
            case "stop": phase.stop(values); break;
            case "begin": SPANS.add(phase.begin("spans", values)); break;
            case "end": SPANS.get(number).end(values); break;
            case "record": phase.record("past", START, START.plusNanos(number), values); break;
            case "sample": tracer.createCounter(name).sample(Double.parseDouble(text)); break;
            default: tracer.nameLane(name);
        }
    }

    public static void main(String[] arguments) {
        try (Tracer tracer = new EnvironmentConfiguredTracer(); Scanner in = new Scanner(System.in)) {
            while (in.hasNext()) {
                try {
                    perform(tracer, in.next(), decode(in.next()), Integer.parseInt(in.next()), in.next(), decode(in.next()));
                    System.out.println("ok");
                } catch (IllegalArgumentException refused) {
                    System.out.println("error");
                }
            }
        } catch (OTFWriterInitializationException failure) {
            System.err.println(failure.getMessage());
            System.exit(3);
        }
    }
}
