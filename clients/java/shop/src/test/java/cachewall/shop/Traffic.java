package cachewall.shop;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import cachewall.shop.rig.Prices;
import cachewall.shop.rig.Site;
import java.io.IOException;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;

/** Readers, price changes and buyers on each instance until it is closed. Closing it fails if any of them was wronged. */
final class Traffic implements AutoCloseable {
    /** The shops whose prices change: the first page. */
    static final int HOT_SHOPS = 20;

    private static final int COLD_READERS = 12;
    private static final Duration THINKING = Duration.ofMillis(30);

    enum Event {
        COLD_READ,
        HOT_READ,
        PAGE,
        UPDATE,
        ORDER,
        REFUSED_UPDATE,
        REFUSED_ORDER
    }

    private record Counter(Site site, Event event) {}

    /** The buyers who were told that they have an order. */
    final Set<Long> served = ConcurrentHashMap.newKeySet();

    /** The orders that failed with a 500, as one does that the lock did not keep apart from another. */
    final AtomicLong clashes = new AtomicLong();

    private final long sale;
    private final Set<Site> live = ConcurrentHashMap.newKeySet();
    private final Prices prices = new Prices();
    private final Map<Counter, Integer> counts = new ConcurrentHashMap<>();
    private final Queue<Throwable> faults = new ConcurrentLinkedQueue<>();
    private final AtomicLong tries = new AtomicLong();
    private final ReadWriteLock updates = new ReentrantReadWriteLock(true);
    private final ExecutorService threads = Executors.newVirtualThreadPerTaskExecutor();

    Traffic(List<Site> sites, long sale) {
        this.sale = sale;
        live.addAll(sites);
        for (var site : sites) {
            for (var i = 0; i < COLD_READERS; i++) {
                repeat(site, () -> read(site, random(HOT_SHOPS, 10_000) + 1, Event.COLD_READ));
            }
            for (var i = 0; i < 2; i++) {
                repeat(site, () -> read(site, random(0, HOT_SHOPS) + 1, Event.HOT_READ));
                repeat(site, () -> order(site));
            }
            repeat(site, () -> readPage(site));
            repeat(
                    site,
                    () -> update(site, random(0, HOT_SHOPS / sites.size()) * sites.size() + sites.indexOf(site) + 1));
        }
    }

    private static long random(int from, int below) {
        return ThreadLocalRandom.current().nextLong(from, below);
    }

    private void repeat(Site site, Callable<Event> request) {
        threads.execute(() -> {
            while (!threads.isShutdown()) {
                try {
                    counts.merge(new Counter(site, request.call()), 1, Integer::sum);
                    Thread.sleep(THINKING);
                } catch (Exception | AssertionError fault) {
                    if (live.contains(site) || !(fault instanceof IOException)) {
                        faults.add(fault);
                    }
                    return;
                }
            }
        });
    }

    private Event read(Site site, long id, Event kind) throws Exception {
        var began = System.nanoTime();
        var shop = site.get("/shops/" + id).shop();
        assertThat(shop.id()).isEqualTo(id);
        assertThat(prices.isOutdated(shop, began)).as("%s is outdated", shop).isFalse();
        return kind;
    }

    private Event readPage(Site site) throws Exception {
        var began = System.nanoTime();
        assertThat(site.get("/shops").shops()).hasSize(HOT_SHOPS).noneMatch(shop -> prices.isOutdated(shop, began));
        return Event.PAGE;
    }

    private Event update(Site site, long id) throws Exception {
        updates.readLock().lock();
        try {
            var status = prices.raise(site, id);
            assertThat(status).as("an update's status").isIn(204, 503);
            return status == 204 ? Event.UPDATE : Event.REFUSED_UPDATE;
        } finally {
            updates.readLock().unlock();
        }
    }

    /** Each buyer tries twice, at about the same time. */
    private Event order(Site site) throws Exception {
        var buyer = sale * 1_000_000 + tries.getAndIncrement() / 2;
        var status = site.order(sale, buyer).status();
        assertThat(status).as("an order's status").isIn(200, 201, 409, 500, 503);
        if (status == 500) {
            clashes.incrementAndGet();
        }
        if (status >= 400) {
            return Event.REFUSED_ORDER;
        }
        served.add(buyer);
        return Event.ORDER;
    }

    /** Waits until each instance has had so many more of each event. */
    void awaitMore(int count, Event... events) {
        var before = Map.copyOf(counts);
        for (var site : live) {
            for (var event : events) {
                var counter = new Counter(site, event);
                await(counter.toString())
                        .until(() -> !faults.isEmpty()
                                || counts.getOrDefault(counter, 0) >= before.getOrDefault(counter, 0) + count);
            }
        }
        assertThat(faults).isEmpty();
    }

    void awaitFullService() {
        awaitMore(5, Event.COLD_READ, Event.HOT_READ, Event.PAGE, Event.UPDATE, Event.ORDER);
    }

    void betweenUpdates(Callable<?> action) throws Exception {
        updates.writeLock().lock();
        try {
            action.call();
        } finally {
            updates.writeLock().unlock();
        }
    }

    /** Its requests go on, but may lose their connection. */
    void expectDeath(Site site) {
        live.remove(site);
    }

    @Override
    public void close() {
        threads.close();
        assertThat(faults).isEmpty();
    }
}
