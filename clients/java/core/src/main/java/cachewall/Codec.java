package cachewall;

import tools.jackson.core.type.TypeReference;

/**
 * Turns values to bytes and back. Either way may throw: a stored value that cannot be decoded is a miss, and a value that
 * does not survive both is {@link CachewallException.Unstorable}.
 */
public interface Codec<V> {
    byte[] encode(V value);

    V decode(byte[] bytes);

    /** JSON of the value's fields, as the packages for other languages read and write it. */
    static <V> Codec<V> json(Class<V> type) {
        return JsonCodec.of(JsonCodec.FIELDS, type);
    }

    /** For a generic type: {@code Codec.json(new TypeReference<List<Shop>>() {})}. */
    static <V> Codec<V> json(TypeReference<V> type) {
        return JsonCodec.of(JsonCodec.FIELDS, type.getType());
    }
}
