import com.galois.ppaml.tracer.Counter;
import com.galois.ppaml.tracer.EnvironmentConfiguredTracer;
import com.galois.ppaml.tracer.Phase;
import com.galois.ppaml.tracer.Span;
import com.galois.ppaml.tracer.Tracer;
import com.galois.ppaml.tracer.Values;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Collectors;
import java.util.stream.IntStream;

/** Hamiltonian Monte Carlo for Bayesian logistic regression: four chains, each on a thread. */
public final class Sampler {
    private static final double[] TRUTH = {-0.5, 1.2, -0.8, 0.3};
    private static final int CHAINS = 4, WARM_UP = 300, DRAWS = 1000, OBSERVATIONS = 1000, MAX_STEPS = 8;
    private static final double PRIOR_VARIANCE = 25, TARGET_ACCEPTANCE = 0.8;

    private final double[][] x = new double[OBSERVATIONS][TRUTH.length];
    private final double[] y = new double[OBSERVATIONS];
    private final Random random;
    private final Phase logDensity;
    private final Phase proposal;
    private Point current;
    private double stepSize = 0.02;

    private final class Point {
        final double[] beta;
        final double[] gradient = new double[TRUTH.length];
        double density;

        Point(double[] beta) {
            this.beta = beta;
            try (Span call = logDensity.running()) {
                density = -dot(beta, beta) / (2 * PRIOR_VARIANCE);
                add(gradient, -1 / PRIOR_VARIANCE, beta);
                for (int i = 0; i < OBSERVATIONS; i++) {
                    double eta = dot(x[i], beta);
                    density += y[i] * eta - Math.max(eta, 0) - Math.log1p(Math.exp(-Math.abs(eta)));
                    add(gradient, y[i] - logistic(eta), x[i]);
                }
            }
        }
    }

    private Sampler(Tracer tracer, int chain) {
        Random source = new Random(0);
        for (int i = 0; i < OBSERVATIONS; i++) {
            Arrays.setAll(x[i], k -> k == 0 ? 1 : source.nextGaussian());
            y[i] = source.nextDouble() < logistic(dot(x[i], TRUTH)) ? 1 : 0;
        }
        random = new Random(chain);
        logDensity = tracer.createPhase("log-density");
        proposal = tracer.createPhase("proposal");
    }

    private static double logistic(double eta) {
        return 1 / (1 + Math.exp(-eta));
    }

    private static double dot(double[] a, double[] b) {
        double sum = 0;
        for (int k = 0; k < a.length; k++) {
            sum += a[k] * b[k];
        }
        return sum;
    }

    private static double[] add(double[] sum, double factor, double[] term) {
        for (int k = 0; k < sum.length; k++) {
            sum[k] += factor * term[k];
        }
        return sum;
    }

    /** Returns the probability with which the proposal was accepted. */
    private double transition() {
        int steps = 1 + random.nextInt(MAX_STEPS);
        double[] momentum = Arrays.stream(TRUTH).map(unused -> random.nextGaussian()).toArray();
        double energy = dot(momentum, momentum) / 2 - current.density;
        Point point = current;
        try (Span call = proposal.running(Values.of("steps", steps))) {
            for (int step = 0; step < steps; step++) {
                add(momentum, stepSize / 2, point.gradient);
                point = new Point(add(point.beta.clone(), stepSize, momentum));
                add(momentum, stepSize / 2, point.gradient);
            }
        }
        double acceptance = Math.exp(Math.min(0, energy - dot(momentum, momentum) / 2 + point.density));
        if (random.nextDouble() < acceptance) {
            current = point;
        }
        return acceptance;
    }

    private static double[] runChain(Tracer tracer, int chain) {
        tracer.nameLane("chain " + chain);
        Sampler sampler = new Sampler(tracer, chain);
        Counter stepSizes = tracer.createCounter("step size");
        tracer.createPhase("warm-up").run(() -> {
            sampler.current = sampler.new Point(new double[TRUTH.length]);
            for (int iteration = 1; iteration <= WARM_UP; iteration++) {
                sampler.stepSize *= Math.exp((sampler.transition() - TARGET_ACCEPTANCE) / Math.sqrt(iteration));
                stepSizes.sample(sampler.stepSize);
            }
        });
        return tracer.createPhase("sampling").get(() -> {
            double[] means = new double[TRUTH.length];
            for (int draw = 0; draw < DRAWS; draw++) {
                sampler.transition();
                add(means, 1.0 / DRAWS, sampler.current.beta);
            }
            return means;
        });
    }

    public static void main(String[] arguments) {
        double[] means = new double[TRUTH.length];
        try (Tracer tracer = new EnvironmentConfiguredTracer()) {
            List<CompletableFuture<double[]>> chains = IntStream.rangeClosed(1, CHAINS)
                    .mapToObj(chain -> CompletableFuture.supplyAsync(() -> runChain(tracer, chain), job -> new Thread(job).start()))
                    .collect(Collectors.toList());
            chains.forEach(chain -> add(means, 1.0 / CHAINS, chain.join()));
        }
        System.out.println("Posterior means from " + CHAINS + " chains of " + DRAWS + " draws:");
        for (int k = 0; k < TRUTH.length; k++) {
            System.out.printf(Locale.ROOT, "  beta[%d] = %6.3f  (simulated with %4.1f)%n", k, means[k], TRUTH[k]);
        }
        System.out.println();
    }
}
