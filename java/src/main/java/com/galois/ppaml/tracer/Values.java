package com.galois.ppaml.tracer;

import java.nio.ByteBuffer;

/** Values for a call, as in {@code Values.of("depth", 3).and("step", 0.1)}. Immutable. */
public final class Values {
    /** No values. */
    public static final Values NONE = new Values(new byte[0]);

    /** For each value: its kind, then its name and its content, each after its length. */
    private final byte[] encoded;

    private Values(byte[] encoded) {
        this.encoded = encoded;
    }

    public static Values of(String key, long value) {
        return NONE.and(key, value);
    }

    public static Values of(String key, double value) {
        return NONE.and(key, value);
    }

    public static Values of(String key, String value) {
        return NONE.and(key, value);
    }

    public Values and(String key, long value) {
        return with('i', key, ByteBuffer.allocate(Long.BYTES).putLong(value).array());
    }

    public Values and(String key, double value) {
        return with('f', key, ByteBuffer.allocate(Double.BYTES).putDouble(value).array());
    }

    /** The text has at most 256 bytes as UTF-8. */
    public Values and(String key, String value) {
        return with('t', key, Native.utf8(value));
    }

    private Values with(char kind, String key, byte[] content) {
        byte[] name = Native.utf8(key);
        ByteBuffer longer = ByteBuffer.allocate(encoded.length + 1 + 2 * Integer.BYTES + name.length + content.length);
        longer.put(encoded).put((byte) kind).putInt(name.length).put(name).putInt(content.length).put(content);
        return new Values(longer.array());
    }

    byte[] encode() {
        return encoded.length == 0 ? null : encoded;
    }
}
