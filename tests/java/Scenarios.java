import com.galois.ppaml.tracer.*;
import java.lang.reflect.Method;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** Scenarios NAME. */
public final class Scenarios {
    private Scenarios() {}

    private static void sleep(long ms) {
        try {
            Thread.sleep(ms);
        } catch (InterruptedException interrupted) {
            throw new AssertionError(interrupted);
        }
    }

    private static void onThreads(ExecutorService threads, Tracer tracer) throws InterruptedException {
        Phase outer = tracer.createPhase("outer");
        Phase inner = tracer.createPhase("inner");
        for (int i = 0; i < 1000; i++) {
            threads.execute(() -> outer.run(() -> inner.run(() -> sleep(10))));
        }
        threads.shutdown();
        threads.awaitTermination(1, TimeUnit.MINUTES);
    }

    private static void futures(Tracer tracer) {
        Phase step = tracer.createPhase("step");
        ExecutorService threads = Executors.newCachedThreadPool();
        CompletableFuture<Void> first = step.runAsync(() -> CompletableFuture.runAsync(() -> sleep(100), threads)).toCompletableFuture();
        sleep(50);
        Span second = step.begin();
        CompletableFuture.runAsync(() -> sleep(300), threads).thenRunAsync(second::close, threads).join();
        first.join();
        threads.shutdown();
    }

    /** Each loader has the jar to itself, and is dropped while this thread still has its buffers. */
    private static void classLoaders() throws Exception {
        URL[] jar = {Tracer.class.getProtectionDomain().getCodeSource().getLocation()};
        for (int i = 0; i < 3; i++) {
            try (URLClassLoader loader = new URLClassLoader(jar, null)) {
                Method main = loader.loadClass("com.galois.ppaml.tracer.examples.Simple").getMethod("main", String[].class);
                main.invoke(null, (Object) new String[0]);
            }
            System.gc();
        }
    }

    public static void main(String[] arguments) throws Exception {
        try (Tracer tracer = new EnvironmentConfiguredTracer()) {
            switch (arguments[0]) {
                case "virtual":
                    onThreads((ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null), tracer);
                    break;
                case "platform": onThreads(Executors.newFixedThreadPool(20), tracer); break;
                case "futures": futures(tracer); break;
                case "loaders": classLoaders(); break;
                default:
                    tracer.createPhase("step").start();
                    Runtime.getRuntime().halt(9);
            }
        }
    }
}
