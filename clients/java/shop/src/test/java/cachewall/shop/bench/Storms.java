package cachewall.shop.bench;

import static org.awaitility.Awaitility.await;

import cachewall.shop.rig.Crowd;
import cachewall.shop.rig.Postgres;
import cachewall.shop.rig.Prices;
import cachewall.shop.rig.Site;
import java.time.Duration;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.IntToLongFunction;

/** What reaches the database when the cache is empty or racing, and what the callers get. */
final class Storms {
    static final Duration QUERY_TIME = Duration.ofMillis(50);

    private static final int ROUNDS = 3;
    private static final int CALLERS = 200;
    private static final int COLD_KEYS = 600;
    private static final int RACED_SHOPS = 40;
    private static final int HIKARIS_DEFAULT_POOL = 10;

    private final Table table =
            new Table("storm", "cache", "requests", "queries", "peak queries", "p99 ms", "wrong", "errors");
    private final Postgres postgres;
    private final List<Contender> contenders;

    Storms(Postgres postgres, List<Contender> contenders) {
        this.postgres = postgres;
        this.contenders = contenders;
    }

    void penetration() throws Exception {
        compare(
                "penetration, 20 unknown ids",
                contenders,
                Contender.POOL,
                round -> round.readAll(COLD_KEYS, n -> -1 - n % 20, ""));
        compare(
                "penetration, each id new",
                contenders,
                Contender.POOL,
                round -> round.readAll(COLD_KEYS, n -> -1 - n, ""));
        compare("penetration, each id new, id filter", List.of(contenders.getLast()), Contender.POOL, round -> {
            await().atMost(Duration.ofMinutes(1)).until(round.contender.redis()::trustsFilter);
            round.readAll(COLD_KEYS, n -> -1 - n, "/price");
        });
    }

    void breakdown() throws Exception {
        compare("breakdown", contenders, Contender.POOL, round -> round.readAll(CALLERS, _ -> 1, ""));
    }

    void avalanche() throws Exception {
        for (var pool : List.of(HIKARIS_DEFAULT_POOL, Contender.POOL)) {
            compare("avalanche, pools of " + pool, contenders, pool, round -> round.readAll(COLD_KEYS, n -> 1 + n, ""));
        }
    }

    void races() throws Exception {
        compare("racing updates", contenders, Contender.POOL, Round::race);
    }

    /** Runs the paths of a miss and an update until the JIT has compiled them. */
    void warmUp() throws Exception {
        postgres.setQueryTime(Duration.ZERO);
        Rounds.alternate(
                2,
                contenders,
                contender -> play(contender, Contender.POOL, round -> round.readAll(2 * COLD_KEYS, n -> n - 100, "")));
        postgres.setQueryTime(QUERY_TIME);
    }

    private interface Storm {
        void blow(Round round) throws Exception;
    }

    private record Result(int requests, Postgres.Load load, double p99Millis, int wrong, int errors) {}

    private void compare(String name, List<Contender> sides, int pool, Storm storm) throws Exception {
        var results = Rounds.alternate(ROUNDS, sides, contender -> play(contender, pool, storm));
        for (var i = 0; i < sides.size(); i++) {
            var rounds = results.get(i);
            table.row("%s | %s | %,.0f | %,.0f | %d | %,.0f | %d | %d"
                    .formatted(
                            i == 0 ? name : "",
                            sides.get(i).name(),
                            Table.median(rounds, Result::requests),
                            Table.median(rounds, result -> result.load.queries()),
                            rounds.stream()
                                    .mapToInt(result -> result.load.peak())
                                    .max()
                                    .orElseThrow(),
                            Table.median(rounds, Result::p99Millis),
                            rounds.stream().mapToInt(Result::wrong).sum(),
                            rounds.stream().mapToInt(Result::errors).sum()));
        }
    }

    private Result play(Contender contender, int pool, Storm storm) throws Exception {
        contender.resizePools(pool);
        contender.redis().call(redis -> redis.flushall());
        postgres.resetLoad();
        var round = new Round(contender);
        storm.blow(round);
        var nanos = round.latencies.stream().sorted().toList();
        return new Result(
                nanos.size(),
                postgres.load(),
                nanos.get(nanos.size() * 99 / 100) / 1e6,
                round.wrong.get(),
                round.errors.get());
    }

    private static final class Round {
        private final Contender contender;
        private final Prices prices = new Prices();
        private final Queue<Long> latencies = new ConcurrentLinkedQueue<>();
        private final AtomicInteger wrong = new AtomicInteger();
        private final AtomicInteger errors = new AtomicInteger();

        Round(Contender contender) {
            this.contender = contender;
        }

        void readAll(int requests, IntToLongFunction idOf, String pathEnd) throws Exception {
            var next = new AtomicInteger();
            Crowd.of(CALLERS, caller -> {
                for (var n = next.getAndIncrement(); n < requests; n = next.getAndIncrement()) {
                    read(contender.site(caller), idOf.applyAsLong(n), pathEnd);
                }
                return null;
            });
        }

        /** Each shop has a reader, and a writer that changes its price every 0 to 400 ms for a second. The readers go on past the settle time. */
        void race() throws Exception {
            var writesEnd = System.nanoTime() + Duration.ofSeconds(1).toNanos();
            var readsEnd = writesEnd + Prices.SETTLE.plusMillis(500).toNanos();
            Crowd.of(2 * RACED_SHOPS, caller -> {
                var shop = caller / 2 + 1;
                var isWriter = caller % 2 == 0;
                var site = contender.site(caller + shop);
                while (System.nanoTime() - (isWriter ? writesEnd : readsEnd) < 0) {
                    if (!isWriter) {
                        read(site, shop, "");
                    } else if (prices.raise(site, shop) != 204) {
                        errors.incrementAndGet();
                    }
                    Thread.sleep(ThreadLocalRandom.current().nextInt(isWriter ? 400 : 40));
                }
                return null;
            });
        }

        /** Only positive ids exist. */
        private void read(Site site, long id, String pathEnd) throws Exception {
            var began = System.nanoTime();
            var answer = site.get("/shops/" + id + pathEnd);
            latencies.add(System.nanoTime() - began);
            if (answer.status() >= 500) {
                errors.incrementAndGet();
            } else if (answer.status() != (id > 0 ? 200 : 404)
                    || (id > 0 && (answer.shop().id() != id || prices.isOutdated(answer.shop(), began)))) {
                wrong.incrementAndGet();
            }
        }
    }
}
