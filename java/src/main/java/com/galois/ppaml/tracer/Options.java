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

    long open(String base) {
        return Native.open(
                Native.optionalUtf8(base), Native.optionalUtf8(sideDir), Native.optionalUtf8(runId), resolution, enabled);
    }
}
