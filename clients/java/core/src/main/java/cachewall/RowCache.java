package cachewall;

import static java.util.Objects.requireNonNull;

import cachewall.net.Command;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Collectors;
import org.jspecify.annotations.Nullable;

/**
 * Rows of one kind, by id. A row's key is the cache's prefix and the id's {@code toString}. Null means "no such row", and
 * is cached too. Inside a transaction, purges and puts take effect after its commit.
 */
public final class RowCache<K, V> {
    private final Supplier<Shelf> shelves;
    private final Codec<V> codec;
    private final @Nullable IdFilter filter;
    private final Function<? super K, ?> filterId;

    RowCache(Supplier<Shelf> shelves, Codec<V> codec, @Nullable IdFilter filter, Function<? super K, ?> filterId) {
        this.shelves = shelves;
        this.codec = codec;
        this.filter = filter;
        this.filterId = filterId;
    }

    /** The same cache, where a {@code get} that misses is "no such row" at once if the filter lacks the id. */
    public RowCache<K, V> filteredBy(IdFilter ids) {
        return filteredBy(ids, id -> id);
    }

    public RowCache<K, V> filteredBy(IdFilter ids, Function<? super K, ?> idOf) {
        return new RowCache<>(shelves, codec, ids, idOf);
    }

    /** The same cache under the prefix that each call computes on its caller's thread, such as a tenant's. */
    public RowCache<K, V> under(Supplier<String> prefix) {
        return new RowCache<>(() -> shelves.get().under(prefix.get()), codec, filter, filterId);
    }

    /** The same entries as values of another type. */
    public <T> RowCache<K, T> as(Codec<T> other) {
        return new RowCache<>(shelves, other, filter, filterId);
    }

    /**
     * The row. On a miss one caller in the fleet runs its loader, and the others wait for that. A value that is stale or
     * nearly so is served, and the loader then runs on another thread.
     *
     * @throws Unavailable if there is no value, and the database is failing or too busy
     */
    public <E extends Exception> @Nullable V get(K id, Loader<K, @Nullable V, E> loader) throws E {
        return getTagged(id, _ -> Row.of(loader.load(id)));
    }

    /** {@link #get} with a loader that names the row's tags. */
    public <E extends Exception> @Nullable V getTagged(K id, Loader<K, Row<V>, E> loader) throws E {
        var read = begin(id);
        if (!read.hasValue()) {
            return read.load(() -> loader.load(id));
        }
        if (read.wantsLoad()) {
            read.reloadInBackground(() -> loader.load(id));
        }
        return read.value();
    }

    /** What the cache has now. It takes no lease and does not wait. */
    public Read<V> peek(K id) {
        var shelf = shelves.get();
        return new KeyReader<>(shelf, shelf.key(id), codec).peek();
    }

    /** The first half of {@link #get}, for a framework that runs the query itself. */
    public Read<V> begin(K id) {
        var shelf = shelves.get();
        return new KeyReader<>(shelf, shelf.key(id), codec).read(filter, () -> String.valueOf(filterId.apply(id)));
    }

    /**
     * The rows in the order of {@code ids}: one round trip if all are cached, and one query for the misses, unless others
     * are loading some of them or they lie on several primaries. The loader leaves out the ids that have no row.
     */
    public <E extends Exception> List<@Nullable V> getMany(List<K> ids, Loader<List<K>, Map<K, V>, E> loader) throws E {
        return getManyTagged(ids, missing -> {
            var rows = new HashMap<K, Row<V>>();
            loader.load(missing).forEach((id, value) -> rows.put(id, Row.of(value)));
            return rows;
        });
    }

    public <E extends Exception> List<@Nullable V> getManyTagged(List<K> ids, Loader<List<K>, Map<K, Row<V>>, E> loader)
            throws E {
        var shelf = shelves.get();
        // A reload in the background outlives the caller's list.
        var asked = List.copyOf(ids);
        return new PageReader<V, E>(new Asker(shelf), codec, missing -> {
                    var byKey = asked.stream().collect(Collectors.toMap(shelf::key, id -> id, (first, _) -> first));
                    var rows = new HashMap<String, Row<V>>();
                    loader.load(missing.stream()
                                    .map(key -> requireNonNull(byKey.get(key)))
                                    .toList())
                            .forEach((id, row) -> rows.put(shelf.key(id), row));
                    return rows;
                })
                .read(asked.stream().map(shelf::key).toList());
    }

    /** Returns once the row has been reloaded by a load that began after the call. For warming up. */
    public <E extends Exception> void refresh(K id, Loader<K, @Nullable V, E> loader) throws E {
        refreshTagged(id, _ -> Row.of(loader.load(id)));
    }

    public <E extends Exception> void refreshTagged(K id, Loader<K, Row<V>, E> loader) throws E {
        var shelf = shelves.get();
        Refresher.refresh(shelf, shelf.key(id), codec, () -> loader.load(id));
    }

    /**
     * Removes the row, after a change or an insert. No read that starts afterwards gets a row that was read before.
     *
     * @throws RedisDown as do all purges and puts. It is sent later, and until then this process reads the database.
     */
    public void purge(K id) {
        purge(id, false);
    }

    /** Like {@link #purge}, but a value with a stale time is served while it is reloaded. */
    public void purgeSoft(K id) {
        purge(id, true);
    }

    private void purge(K id, boolean isSoft) {
        var shelf = shelves.get();
        var key = shelf.key(id);
        change(shelf, key, Answer.BYPASS, () -> shelf.engine().backlog.purge(key, isSoft));
    }

    /** Stores a row that was just written. */
    public void put(K id, @Nullable V value, String... tags) {
        putRow(id, Row.of(value, tags));
    }

    public void putRow(K id, Row<V> row) {
        var shelf = shelves.get();
        var key = shelf.key(id);
        byte[] bytes = null;
        try {
            bytes = Encoded.of(key, row, codec).bytes();
        } finally {
            if (bytes == null) {
                purge(id);
            }
        }
        if (bytes != null) {
            var set = shelf.describe(Command.of("CACHE.SET", key).add(bytes), row, row.tags())
                    .add("SETTLE", shelf.engine().settle);
            change(shelf, key, Answer.of(bytes), () -> shelf.engine().backlog.put(key, set));
        }
    }

    private static void change(Shelf shelf, String key, Answer own, Runnable apply) {
        var backlog = shelf.engine().backlog;
        if (shelf.engine().transactions.current() instanceof Transaction transaction) {
            transaction.change(backlog, key, own, apply, () -> backlog.purge(key, false));
        } else {
            apply.run();
        }
    }

    /** Purges all its rows. That scans all the keys of Redis, so prefer a tag where it is frequent. */
    public void clear() {
        clear("", false);
    }

    /**
     * Purges the rows whose id starts so.
     *
     * @param takesStrings also plain strings, which a cache without cachewall has left under these keys
     */
    public void clear(String idPrefix, boolean takesStrings) {
        var shelf = shelves.get();
        shelf.engine()
                .sweep(List.of(
                        new Sweep.Prefix(shelf.prefix() + idPrefix, takesStrings),
                        new Sweep.Tag(shelf.snapshotTag(), false)));
    }
}
