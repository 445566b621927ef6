package com.galois.ppaml.tracer;

import java.util.Arrays;
import java.util.concurrent.atomic.AtomicBoolean;

/** What the two public tracers share. */
abstract class NativeTracer implements Tracer {
    private final long handle;
    private final AtomicBoolean closed = new AtomicBoolean();

    NativeTracer(String base, Options options) {
        Loader.load();
        handle = options.open(base);
    }

    @Override
    public Phase createPhase(String name) {
        StackTraceElement caller = Arrays.stream(new Throwable().getStackTrace())
                .filter(frame -> frame.getFileName() != null && !isOurs(frame.getClassName()))
                .findFirst()
                .orElse(null);
        byte[] file = caller == null ? null : Native.utf8(pathOf(caller));
        int line = caller == null ? 0 : caller.getLineNumber();
        return new Phase(handle, Native.phase(handle, Native.utf8(name), file, line));
    }

    /** The public classes have compiler-made methods that forward to this one. */
    private static boolean isOurs(String className) {
        return className.equals(NativeTracer.class.getName())
                || className.equals(ExplicitlyConfiguredTracer.class.getName())
                || className.equals(EnvironmentConfiguredTracer.class.getName());
    }

    /** From the root of the sources, as in "org/example/Model.java". */
    private static String pathOf(StackTraceElement frame) {
        String className = frame.getClassName();
        return className.substring(0, className.lastIndexOf('.') + 1).replace('.', '/') + frame.getFileName();
    }

    @Override
    public Counter createCounter(String name) {
        return new Counter(handle, Native.counter(handle, Native.utf8(name)));
    }

    @Override
    public void nameLane(String name) {
        long task = Threads.currentTask();
        if (name != null || task != Native.NO_TASK) {
            Native.nameLane(handle, task, Native.optionalUtf8(name));
        }
    }

    @Override
    public void flush() {
        Native.flush(handle);
    }

    @Override
    public void close() {
        if (!closed.getAndSet(true)) {
            Native.close(handle);
        }
    }
}
