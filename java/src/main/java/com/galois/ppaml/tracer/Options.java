package com.galois.ppaml.tracer;

/** Settings for a tracer. What is not set here comes from the environment. */
public final class Options {
    /** The length of a tick. */
    public enum Resolution { MICROSECONDS, NANOSECONDS }

    private static final int UNSET = -1;

    private int resolution = UNSET;
    private int enabled = UNSET;
    private String sideDir;
    private String runId;
    private String maxSize;

    public Options() {}

    /** The resolution of a new trace. A tracer that joins a trace takes that trace's. */
    public Options resolution(Resolution value) {
        resolution = value.ordinal();
        return this;
    }

    /** A disabled tracer writes no files, and all its calls succeed. */
    public Options enabled(boolean value) {
        enabled = value ? 1 : 0;
        return this;
    }

    /** A local folder for the side files. */
    public Options sideDir(String folder) {
        sideDir = folder;
        return this;
    }

    /** Processes with the same run id join one trace, even one after another. */
    public Options runId(String id) {
        runId = id;
        return this;
    }

    /** The size budget of a new trace, in bytes. Beyond half of it, short calls are folded into figures. */
    public Options maxSize(long bytes) {
        return maxSize(Long.toString(bytes));
    }

    /** The same as text, such as {@code "100MB"}. */
    public Options maxSize(String size) {
        maxSize = size;
        return this;
    }

    long open(String base) {
        return Native.open(Native.optionalUtf8(base), Native.optionalUtf8(sideDir), Native.optionalUtf8(runId),
                Native.optionalUtf8(maxSize), resolution, enabled);
    }
}
