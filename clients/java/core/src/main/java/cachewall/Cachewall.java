package cachewall;

import cachewall.net.Node;
import cachewall.net.Router;
import io.lettuce.core.AbstractRedisClient;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Semaphore;
import java.util.function.Predicate;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * Caches, locks and rate limits on one Redis. An application has one, which all threads share. Its calls block, so code that
 * must not makes them on a virtual thread. An interrupt ends a wait with a {@link CancellationException}.
 *
 * {@snippet :
 * var cachewall = Cachewall.builder(RedisClient.create("redis://localhost")).build();
 * RowCache<Long, Shop> shops = cachewall.cache("shop:").build(Shop.class);
 * var shop = shops.get(42L, database::findShop);
 * }
 */
public final class Cachewall implements AutoCloseable {
    /**
     * How Redis is doing, as this process sees it.
     *
     * @param down the primaries whose keys are read from the database for now
     */
    public record Status(int primaries, List<String> down, int keptPurges, long droppedPurges) {}

    final Engine engine;
    private final Locks locks;
    private final int outageLoads;
    private final Map<String, Semaphore> outagePlaces = new ConcurrentHashMap<>();

    private Cachewall(Engine engine, int outageLoads) {
        this.engine = engine;
        this.outageLoads = outageLoads;
        locks = new Locks(engine);
    }

    /** On a {@code RedisClient} that was made with its URI, or a {@code RedisClusterClient}. It opens connections of its own. */
    public static Builder builder(AbstractRedisClient client) {
        return builder(() -> client);
    }

    /** For a client that its owner may replace. */
    public static Builder builder(Supplier<? extends AbstractRedisClient> client) {
        return new Builder(client);
    }

    public CacheBuilder cache(String keyPrefix) {
        return new CacheBuilder(this, keyPrefix);
    }

    /** Purges the rows of any cache that have one of the tags, as {@link RowCache#purge} does. */
    public void purgeTags(String... tags) {
        engine.sweep(
                Stream.of(tags).<Sweep>map(tag -> new Sweep.Tag(tag, false)).toList());
    }

    public void purgeTagsSoft(String... tags) {
        engine.sweep(Stream.of(tags).<Sweep>map(tag -> new Sweep.Tag(tag, true)).toList());
    }

    /** A filter under the key {@code name}, which is kept built from now on. It grows past its capacity. */
    public IdFilter idFilter(String name, long capacity, IdSource source) {
        Text.require(capacity > 0, "a filter's capacity must be at least 1");
        var filter = new IdFilter(engine.router, name);
        var builder = new FilterBuilder(
                engine.router, filter, capacity, source, lock(name + ":builder").maxWait(Duration.ZERO));
        engine.repeat("filter " + Text.quote(name), FilterBuilder.LOOK_EVERY, builder::look);
        return filter;
    }

    /** {@code try (var lock = cachewall.lock("order:" + user).acquire()) { ... }} */
    public LockRequest lock(String... keys) {
        return new LockRequest(locks, List.of(keys));
    }

    public RateLimit rateLimit(int limit, Duration period) {
        return new RateLimit(engine.router, limit, period, limit, Duration.ZERO);
    }

    /** Whether a loader's error means that the database is failing, and so counts for the breaker. */
    public boolean isOutage(Throwable error) {
        return engine.isOutage(error);
    }

    /** Asks each primary, and throws as {@link Builder#build} does. */
    public Status status() {
        engine.router.check();
        var primaries = engine.router.layout().primaries();
        var down = primaries.stream()
                .filter(Node::isDown)
                .map(Node::toString)
                .sorted()
                .toList();
        return new Status(primaries.size(), down, engine.backlog.size(), engine.backlog.dropped());
    }

    /** Waits for the reloads in the background, and tries to deliver the purges that are kept. */
    public void drain() {
        engine.drain();
    }

    /** Drains, and closes its connections. The Redis client stays open. */
    @Override
    public void close() {
        engine.close();
    }

    Semaphore outageLoads(String group, int maxLoads) {
        return outagePlaces.computeIfAbsent(
                group, _ -> new Semaphore(outageLoads > 0 ? outageLoads : Math.max(1, maxLoads / 5), true));
    }

    public static final class Builder {
        private final Supplier<? extends AbstractRedisClient> client;
        private Duration timeout = Duration.ofSeconds(1);
        private int outageLoads;
        Duration maxWait = Duration.ofSeconds(35);
        Duration settle = Duration.ofSeconds(1);
        int maxRefreshes = 16;
        int maxKeptPurges = 10_000;
        Predicate<Throwable> isOutage = Outages::isUsual;
        Transactions transactions = () -> null;

        private Builder(Supplier<? extends AbstractRedisClient> client) {
            this.client = client;
        }

        /** A node that is silent for this long counts as down: 1 s by default. */
        public Builder timeout(Duration time) {
            timeout = Text.requireMillis(time, 1, "timeout");
            return this;
        }

        /** How long a reader waits for another's load, or for a place: 35 s by default. */
        public Builder maxWait(Duration time) {
            maxWait = Text.requireMillis(time, 0, "max-wait");
            return this;
        }

        /** How long after a commit the old row can still be read, as from a replica: 1 s by default. */
        public Builder settle(Duration time) {
            Text.require(time.compareTo(Duration.ofMinutes(1)) <= 0, "settle can be a minute at most");
            settle = Text.requireMillis(time, 0, "settle");
            return this;
        }

        /** This process's most loads for a group while Redis is down: by default a fifth of its cap. */
        public Builder outageLoads(int count) {
            outageLoads = Text.requirePositive(count, "outage-loads");
            return this;
        }

        public Builder maxRefreshes(int count) {
            maxRefreshes = Text.requirePositive(count, "max-refreshes");
            return this;
        }

        public Builder maxKeptPurges(int count) {
            maxKeptPurges = Text.requirePositive(count, "max-kept-purges");
            return this;
        }

        /** More errors that count for the breaker, beside time-outs and the failures of sockets and JDBC connections. */
        public Builder outagesInclude(Predicate<Throwable> test) {
            isOutage = isOutage.or(test);
            return this;
        }

        public Builder transactions(Transactions framework) {
            transactions = framework;
            return this;
        }

        /**
         * Connects. A Redis that is down is no error, since reads go to the database meanwhile.
         *
         * @throws ModuleMissing if a primary lacks the module
         * @throws RedisRefused for a wrong password or certificate
         */
        public Cachewall build() {
            var router = new Router(client, timeout);
            try {
                router.check();
            } catch (RuntimeException error) {
                router.close();
                throw error;
            }
            var engine = new Engine(router, this);
            engine.start();
            return new Cachewall(engine, outageLoads);
        }
    }
}
