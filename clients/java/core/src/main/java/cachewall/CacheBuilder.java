package cachewall;

import java.time.Duration;

/** The settings of a {@link RowCache}. Build each cache once, and keep it. */
public final class CacheBuilder {
    private final Cachewall cachewall;
    private final String prefix;
    private Duration fresh = Duration.ofMinutes(1);
    private Duration stale = Duration.ZERO;
    private boolean isSliding;
    private String group = "default";
    private int maxLoads = 20;
    private int localEntries;

    CacheBuilder(Cachewall cachewall, String prefix) {
        this.cachewall = cachewall;
        this.prefix = prefix;
    }

    /** How long a value is served as it is, less some jitter: a minute by default. Zero is until it is purged. */
    public CacheBuilder fresh(Duration time) {
        fresh = Text.requireMillis(time, 0, "fresh");
        return this;
    }

    /** How much longer it is served while it is reloaded, or while the database fails. */
    public CacheBuilder stale(Duration time) {
        stale = Text.requireMillis(time, 0, "stale");
        return this;
    }

    /** Reads start a value's freshness again. */
    public CacheBuilder sliding(boolean isOn) {
        isSliding = isOn;
        return this;
    }

    /** The caches of a group share a cap and a breaker. Make one for each database. */
    public CacheBuilder group(String name) {
        group = name;
        return this;
    }

    /** The most loads that its group runs at once in the whole fleet: 20 by default. */
    public CacheBuilder maxLoads(int count) {
        maxLoads = Text.requirePositive(count, "max-loads");
        return this;
    }

    /** Keeps so many values in this process too, until the server reports a change. */
    public CacheBuilder localEntries(int count) {
        Text.require(count >= 0, "local-entries cannot be negative");
        localEntries = count;
        return this;
    }

    public <K, V> RowCache<K, V> build(Class<V> type) {
        return build(Codec.json(type));
    }

    public <K, V> RowCache<K, V> build(Codec<V> codec) {
        var engine = cachewall.engine;
        var level = localEntries == 0 ? null : new Level(localEntries);
        if (level != null) {
            engine.levels.add(level);
        }
        var shelf = new Shelf(
                engine,
                prefix,
                fresh,
                stale,
                isSliding,
                group,
                maxLoads,
                cachewall.outageLoads(group, maxLoads),
                Futures.newExtraLoads(),
                level);
        return new RowCache<>(() -> shelf, codec, null, id -> id);
    }
}
