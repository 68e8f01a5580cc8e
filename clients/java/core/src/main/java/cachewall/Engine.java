package cachewall;

import static java.lang.System.Logger.Level.ERROR;
import static java.lang.System.Logger.Level.WARNING;

import cachewall.CachewallException.RedisDown;
import cachewall.net.Router;
import cachewall.net.Tracker;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Predicate;

/** What all the caches and locks on one Redis share in this process. */
final class Engine implements Tracker {
    static final System.Logger LOG = System.getLogger("cachewall");
    private static final Duration RECOVER_EVERY = Duration.ofMillis(100);
    private static final Duration PING_EVERY = Duration.ofSeconds(1);

    final Router router;
    final Duration maxWait;
    final Duration settle;
    final Transactions transactions;
    final Backlog backlog;
    final Refreshes refreshes;
    final Rounds waits = new Rounds();
    final Rounds queries = new Rounds();
    final Futures futures = new Futures();
    final AtomicInteger pausing = new AtomicInteger();
    final List<Level> levels = new CopyOnWriteArrayList<>();

    private final Predicate<Throwable> isOutage;
    private final List<Thread> chores = new CopyOnWriteArrayList<>();

    Engine(Router router, Cachewall.Builder options) {
        this.router = router;
        maxWait = options.maxWait;
        settle = options.settle;
        transactions = options.transactions;
        isOutage = options.isOutage;
        backlog = new Backlog(router, settle, this, options.maxKeptPurges);
        refreshes = new Refreshes(options.maxRefreshes);
    }

    void start() {
        repeat("recovery", RECOVER_EVERY, () -> {
            if (router.isTroubled()) {
                router.recover();
            }
            backlog.deliver();
        });
        repeat("ping", PING_EVERY, router::pingIfTracking);
    }

    /** Runs the chore now, and after each pause until {@link #close}. */
    void repeat(String name, Duration pause, Runnable chore) {
        chores.add(Thread.ofVirtual().name("cachewall-" + name).start(() -> {
            while (!Thread.currentThread().isInterrupted()) {
                try {
                    try {
                        chore.run();
                    } finally {
                        Deadline.in(pause).sleep();
                    }
                } catch (RedisDown | CancellationException _) {
                    // The node has logged its outage.
                } catch (RuntimeException error) {
                    LOG.log(WARNING, "the " + name + " task failed, and will try again", error);
                }
            }
        }));
    }

    void sweep(List<Sweep> sweeps) {
        if (sweeps.isEmpty()) {
            return;
        }
        if (transactions.current() instanceof Transaction transaction) {
            transaction.sweep(backlog, sweeps);
        } else {
            backlog.sweep(sweeps);
        }
    }

    boolean isOutage(Throwable error) {
        // A nested read's refusal says nothing new of the database.
        return !Outages.anyCause(error, CachewallException.class::isInstance) && Outages.anyCause(error, isOutage);
    }

    @Override
    public void forget(String key) {
        levels.forEach(level -> level.forget(key));
    }

    @Override
    public void forgetAll() {
        levels.forEach(Level::forgetAll);
    }

    void drain() {
        refreshes.awaitAll(maxWait);
        if (backlog.size() > 0) {
            router.recover();
            backlog.deliver();
        }
    }

    void close() {
        chores.forEach(Thread::interrupt);
        drain();
        if (backlog.size() > 0) {
            LOG.log(ERROR, "closing drops {0} undelivered purges, so old values may be served", backlog.size());
        }
        router.close();
    }
}
