package cachewall;

import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A value with what the cache should know of it.
 *
 * @param value null for "no such row"
 * @param tags what it was made from, for {@link Cachewall#purgeTags}
 * @param fresh in place of its cache's time; zero for no end
 */
public record Row<V>(
        @Nullable V value, List<String> tags, @Nullable Duration fresh) {
    private static final int MAX_TAGS = 1024;

    public Row {
        Text.require(tags.size() <= MAX_TAGS, "a row can have at most 1,024 tags");
        tags = List.copyOf(tags);
    }

    public static <V> Row<V> of(@Nullable V value, String... tags) {
        return new Row<>(value, List.of(tags), null);
    }

    public Row<V> freshFor(Duration time) {
        return new Row<>(value, tags, time);
    }
}
