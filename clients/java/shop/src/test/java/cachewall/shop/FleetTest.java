package cachewall.shop;

import static java.util.Collections.frequency;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import cachewall.shop.Traffic.Event;
import cachewall.shop.rig.Crowd;
import cachewall.shop.rig.Instance;
import cachewall.shop.rig.Postgres;
import cachewall.shop.rig.Prices;
import cachewall.shop.rig.Redis;
import cachewall.shop.rig.Rig;
import cachewall.shop.rig.Site;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestInstance;
import org.junit.jupiter.api.TestMethodOrder;

/** Two instances on one PostgreSQL and a Redis under Sentinel. They are slow to start, so the tests share them, and those that kill come last. */
@TestInstance(TestInstance.Lifecycle.PER_CLASS)
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class FleetTest {
    private static final int CAP = 10;
    /** Without Redis, each of the two instances has a fifth of the cap. */
    private static final int OUTAGE_CAP = 2 * CAP / 5;

    private static final int FLUSHES = 3;
    private static final int LARGE_STOCK = 1_000_000;

    private final Rig rig = new Rig();
    private final List<Instance> instances = new ArrayList<>();
    private final List<Site> sites = new ArrayList<>();
    private Postgres postgres;
    private Redis primary;
    private Redis replica;
    private Redis sentinel;
    private long sale = 1;

    @BeforeAll
    void start() throws IOException {
        Awaitility.setDefaultTimeout(Duration.ofMinutes(2));
        postgres = new Postgres(rig);
        postgres.meter(Duration.ofMillis(100));
        primary = Redis.primary(rig);
        replica = primary.addReplica(rig);
        sentinel = primary.addSentinel(rig);
        instances.addAll(List.of(startInstance(), startInstance()));
        for (var instance : instances) {
            sites.add(instance.awaitSite());
        }
    }

    private Instance startInstance() throws IOException {
        var settings = Map.of(
                "spring.data.redis.sentinel.master",
                "shop",
                "spring.data.redis.sentinel.nodes",
                "127.0.0.1:" + sentinel.port(),
                "cachewall.defaults.max-loads",
                Integer.toString(CAP),
                // A busy machine must not pass for an outage.
                "cachewall.timeout",
                "3s");
        return Instance.start(rig, List.of(postgres.settings(), settings));
    }

    @AfterAll
    void stop() {
        rig.close();
        Awaitility.reset();
    }

    @BeforeEach
    void startCold() {
        awaitHealth();
        flush();
        postgres.resetLoad();
    }

    @Test
    void aCrowdOnOneShopCostsOneQuery() throws Exception {
        assertThat(Crowd.of(60, n -> site(n).get("/shops/77").shop().name())).containsOnly("Tea room 77");
        assertThat(Crowd.of(60, n -> site(n).get("/shops/-77").status())).containsOnly(404);
        assertThat(postgres.load().queries()).isEqualTo(2);
    }

    @Test
    void aPageSharesItsEntriesWithTheAnnotations() throws Exception {
        // Another test's purge of the pages outlasts a flush, and until it has settled no page is kept.
        Thread.sleep(Prices.SETTLE);
        var page = site(0).get("/shops?page=2").shops();
        assertThat(page).hasSize(20).first().isEqualTo(site(1).get("/shops/41").shop());
        assertThat(site(1).get("/shops?page=2").shops()).isEqualTo(page);
        assertThat(postgres.load().queries())
                .as("one for the ids and one for the rows")
                .isEqualTo(2);

        assertThat(site(0).setPrice(41, 7).status()).isEqualTo(204);
        assertThat(site(1).get("/shops?page=2").shops().getFirst().price()).isEqualTo(7);
        assertThat(site(0).get("/shops?page=-1").status()).isEqualTo(400);
    }

    @Test
    void theFilterStopsUnknownIdsButNotANewShop() throws Exception {
        await().until(primary::trustsFilter);
        assertThat(Crowd.of(
                        50,
                        n -> site(n).get("/shops/" + (10_001 + n) + "/price").status()))
                .containsOnly(404);
        assertThat(postgres.load().queries()).as("the filter's false positives").isLessThan(3);

        assertThat(site(1).get("/shops/10001").status()).isEqualTo(404);
        assertThat(site(1).get("/shops?page=500").shops()).isEmpty();
        var shop = site(0).send("POST", "/shops?name=Bakery&price=30").shop();
        assertThat(site(1).get("/shops/10001/price").body()).isEqualTo("30");
        assertThat(site(1).get("/shops?page=500").shops()).containsExactly(shop);
    }

    @Test
    void aSaleSellsItsStockOnceToEachBuyer() throws Exception {
        openSale(25);
        var statuses = Crowd.of(80, n -> {
            var status = 409;
            for (var tries = 0; status == 409 && tries < 2; tries++) {
                status = site(n).order(sale, n / 2).status();
            }
            return status;
        });
        assertThat(frequency(statuses, 201)).isEqualTo(25);
        assertThat(statuses).isSubsetOf(200, 201, 409, 410).contains(410);
        assertThat(assertStockExact(25, Set.of())).isZero();
    }

    @Test
    void theInstancesShareABuyersRateLimit() throws Exception {
        var answers = Crowd.of(12, n -> site(n).order(-1, -1));
        assertThat(answers).filteredOn(answer -> answer.status() == 404).hasSize(5);
        assertThat(answers)
                .filteredOn(answer -> answer.status() == 429)
                .hasSize(7)
                .allMatch(answer ->
                        answer.headers().firstValueAsLong("Retry-After").orElse(0) > 0);
    }

    @Test
    void flushAll() throws Exception {
        survives(CAP, FLUSHES, traffic -> {
            for (var i = 0; i < FLUSHES; i++) {
                flush();
                traffic.awaitFullService();
            }
        });
    }

    @Test
    void frozenRedis() throws Exception {
        survives(CAP + OUTAGE_CAP, 0, traffic -> {
            primary.process().signal("STOP");
            try {
                traffic.awaitMore(2, Event.REFUSED_UPDATE, Event.REFUSED_ORDER, Event.HOT_READ, Event.PAGE);
                assertPeakAtMost(CAP + OUTAGE_CAP);
                postgres.resetLoad();
                traffic.awaitMore(20, Event.COLD_READ);
                assertPeakAtMost(OUTAGE_CAP);
            } finally {
                primary.process().signal("CONT");
            }
        });
    }

    @Test
    @Order(Integer.MAX_VALUE - 1)
    void failover() throws Exception {
        survives(CAP + OUTAGE_CAP, 1, traffic -> {
            traffic.betweenUpdates(() -> {
                // A failover may lose an eviction that the replica has not got.
                await().until(() ->
                        primary.call(redis -> redis.incr("written") > 0 && redis.waitForReplication(1, 1000) == 1));
                primary.process().signal("KILL");
                return null;
            });
            traffic.awaitMore(2, Event.REFUSED_UPDATE, Event.REFUSED_ORDER, Event.COLD_READ);
            try (var connection = Redis.CLIENT.connectSentinel(sentinel.uri())) {
                connection.sync().set("shop", "down-after-milliseconds", "2000");
            }
            sentinel.process().awaitLog("\\+switch-master");
            primary = replica;
        });
    }

    @Test
    @Order(Integer.MAX_VALUE)
    void killedInstance() throws Exception {
        survives(CAP, 0, traffic -> {
            // An eviction that dies between its commit and Redis is lost, with any cache.
            traffic.betweenUpdates(() -> {
                traffic.expectDeath(sites.removeLast());
                instances.getLast().process().signal("KILL");
                return null;
            });
        });
    }

    private interface Fault {
        void strike(Traffic traffic) throws Exception;
    }

    /** A fault that takes the lock from its holder may cost the order of one of two buyers. */
    private void survives(int mostQueries, int lostLocks, Fault fault) throws Exception {
        openSale(LARGE_STOCK);
        var traffic = new Traffic(List.copyOf(sites), sale);
        try (traffic) {
            traffic.awaitFullService();
            await("traffic that fills the cap").until(() -> postgres.load().peak() >= CAP);
            assertPeakAtMost(CAP);
            fault.strike(traffic);
            awaitHealth();
            traffic.awaitFullService();
            assertPeakAtMost(mostQueries);

            postgres.resetLoad();
            await("the whole cap in use again").until(() -> postgres.load().peak() >= CAP);
        }
        assertPeakAtMost(mostQueries);
        assertThat(traffic.clashes).as("orders that overlapped").hasValueLessThanOrEqualTo(lostLocks);
        assertStockExact(LARGE_STOCK, traffic.served);
        assertPricesCurrent();
    }

    private void assertPeakAtMost(int queries) {
        assertThat(postgres.load().peak()).as("queries at once").isLessThanOrEqualTo(queries);
    }

    /** Gives what is left. */
    private int assertStockExact(int initial, Set<Long> served) {
        var buyers = postgres.sql("select buyer from orders where sale = ?")
                .param(sale)
                .query(Long.class)
                .list();
        int stock = postgres.sql("select stock from sales where id = ?")
                .param(sale)
                .query(Integer.class)
                .single();
        assertThat(buyers).doesNotHaveDuplicates();
        assertThat(stock).as("stock").isEqualTo(initial - buyers.size());
        assertThat(served).isSubsetOf(buyers);
        return stock;
    }

    /** Also those whose update was answered with a 503, after its commit. */
    private void assertPricesCurrent() throws Exception {
        Thread.sleep(Prices.SETTLE);
        var rows = postgres.sql("select * from shops order by id limit ?")
                .param(Traffic.HOT_SHOPS)
                .query(Shop.class)
                .list();
        for (var site : sites) {
            assertThat(Crowd.of(rows.size(), n -> site.get("/shops/" + (n + 1)).shop()))
                    .isEqualTo(rows);
            assertThat(site.get("/shops").shops()).isEqualTo(rows);
        }
    }

    private void awaitHealth() {
        for (var site : sites) {
            await().until(
                            () -> site.get("/actuator/health/cachewall").body(),
                            body -> body.contains("\"status\":\"UP\""));
        }
    }

    private void openSale(int stock) {
        postgres.sql("insert into sales values (?, ?)").params(++sale, stock).update();
    }

    private void flush() {
        primary.call(redis -> redis.flushall());
    }

    private Site site(int number) {
        return sites.get(number % sites.size());
    }
}
