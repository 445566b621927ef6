package com.galois.ppaml.tracer;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Virtual threads move between system threads, so each records as a task. */
final class Threads {
    /** A constant handle compiles to a direct call. Null before Java 19. */
    private static final MethodHandle IS_VIRTUAL = findIsVirtual();

    private Threads() {}

    private static MethodHandle findIsVirtual() {
        try {
            return MethodHandles.publicLookup().findVirtual(Thread.class, "isVirtual", MethodType.methodType(boolean.class));
        } catch (ReflectiveOperationException absent) {
            return null;
        }
    }

    @SuppressWarnings("deprecation") // Its successor, threadId, is not in Java 8.
    static long currentTask() {
        Thread thread = Thread.currentThread();
        try {
            return IS_VIRTUAL != null && (boolean) IS_VIRTUAL.invokeExact(thread) ? thread.getId() : Native.NO_TASK;
        } catch (RuntimeException | Error failure) {
            throw failure;
        } catch (Throwable impossible) {
            throw new AssertionError(impossible);
        }
    }
}
