package cachewall.shop.bench;

import cachewall.Cachewall;
import cachewall.shop.bench.Speed.Side;
import java.util.List;
import java.util.concurrent.atomic.AtomicIntegerArray;
import java.util.function.IntUnaryOperator;
import org.redisson.api.RedissonClient;
import org.springframework.util.Assert;

/** A lock and its release, by the threads of two clients. Both kinds wait, are reentrant, and are renewed while held. */
record LockRaces(Contender redisson, Contender ours, Speed speed) {
    void run() throws Exception {
        compare("lock, 16 threads on one key", 16, _ -> 0);
        compare("lock, 2 threads on one key", 2, _ -> 0);
        compare("lock, 16 threads, a key each", 16, thread -> thread);
    }

    private void compare(String name, int threads, IntUnaryOperator keyOf) throws Exception {
        var theirClients = redisson.beans(RedissonClient.class);
        var ourClients = ours.beans(Cachewall.class);
        var holders = new AtomicIntegerArray(threads);
        speed.compare(
                name,
                threads,
                List.of(
                        new Side("Redisson's RLock", redisson.redis(), (thread, _) -> {
                            var key = keyOf.applyAsInt(thread);
                            var lock = theirClients.get(thread % 2).getLock("lock:" + key);
                            lock.lock();
                            try {
                                hold(holders, key);
                            } finally {
                                lock.unlock();
                            }
                        }),
                        new Side(ours.name(), ours.redis(), (thread, _) -> {
                            var key = keyOf.applyAsInt(thread);
                            try (var _ = ourClients
                                    .get(thread % 2)
                                    .lock("lock:" + key)
                                    .acquire()) {
                                hold(holders, key);
                            }
                        })));
    }

    private static void hold(AtomicIntegerArray holders, int key) {
        Assert.state(holders.incrementAndGet(key) == 1, "two threads hold one lock");
        holders.decrementAndGet(key);
    }
}
