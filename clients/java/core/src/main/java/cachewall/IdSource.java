package cachewall;

import java.time.Duration;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A table's ids, for an {@link IdFilter}. */
@FunctionalInterface
public interface IdSource {
    /**
     * Some of the ids.
     *
     * @param mark says how far these go: the last id, a time or a log position, in up to 256 bytes
     */
    record Page(List<?> ids, String mark) {}

    /** The next ids in the order of their marks, from the first if {@code mark} is null. At the end, null or no ids. */
    @Nullable
    Page idsAfter(@Nullable String mark) throws Exception;

    /** Returns once the inserting transactions that are open now have ended. By default, after 30 s. */
    default void awaitOpenInserts() throws Exception {
        Thread.sleep(Duration.ofSeconds(30));
    }
}
