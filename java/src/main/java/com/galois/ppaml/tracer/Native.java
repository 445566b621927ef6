package com.galois.ppaml.tracer;

import java.nio.charset.StandardCharsets;

/** The native library. A phase, counter or span is its tracer's handle and an id. */
final class Native {
    static final long NO_TASK = -1;

    private Native() {}

    static byte[] utf8(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    static byte[] optionalUtf8(String text) {
        return text == null ? null : utf8(text);
    }

    static native long open(byte[] base, byte[] sideDir, byte[] runId, byte[] maxSize, int resolution, int enabled);

    static native void flush(long tracer);

    static native void close(long tracer);

    static native long phase(long tracer, byte[] name, byte[] file, int line);

    static native long counter(long tracer, byte[] name);

    static native void sample(long tracer, long id, double value);

    static native void nameLane(long tracer, long task, byte[] name);

    static native void start(long tracer, long id);

    static native void stop(long tracer, long id);

    static native void startTask(long tracer, long id, long task);

    static native void stopTask(long tracer, long id, long task);

    static native void startWith(long tracer, long id, long task, byte[] values);

    static native void stopWith(long tracer, long id, long task, byte[] values);

    static native long begin(long tracer, long id, byte[] lane, byte[] values);

    static native void end(long tracer, long span, byte[] values);

    static native void record(long tracer, long id, byte[] lane, boolean sinceEpoch, long start, long end, byte[] values);
}
