package cachewall;

import cachewall.CachewallException.Unstorable;
import org.jspecify.annotations.Nullable;

/** A row that is known to come back from its bytes, which are null for "no such row". */
@SuppressWarnings("ArrayRecordComponent")
record Encoded(Row<?> row, byte @Nullable [] bytes) {
    static <V> Encoded of(String key, Row<V> row, Codec<V> codec) {
        var value = row.value();
        if (value == null) {
            return new Encoded(row, null);
        }
        try {
            var bytes = codec.encode(value);
            codec.decode(bytes);
            return new Encoded(row, bytes);
        } catch (RuntimeException cause) {
            throw new Unstorable(key, cause);
        }
    }
}
