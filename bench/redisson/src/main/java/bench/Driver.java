package bench;

import java.time.Instant;
import java.util.Collections;
import java.util.UUID;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.redisson.Redisson;
import org.redisson.client.codec.StringCodec;
import org.redisson.client.protocol.RedisCommand;
import org.redisson.config.Config;

/**
 * Takes Redisson's locks, or sends cachewall's commands through Redisson's connections. The benchmark's library.rs
 * describes what it is told and what it answers.
 */
final class Driver {
    private static final RedisCommand<Long> ACQUIRE = new RedisCommand<>("LOCK.ACQUIRE");
    private static final RedisCommand<Long> RELEASE = new RedisCommand<>("LOCK.RELEASE");
    private static final long TTL_MS = 30_000;

    private final Redisson redisson;
    private final String process = UUID.randomUUID().toString();
    private final AtomicLong lastNumber = new AtomicLong();

    private Driver(Redisson redisson) {
        this.redisson = redisson;
    }

    static void main(String[] arguments) throws InterruptedException, ExecutionException {
        var config = new Config();
        config.useSingleServer().setAddress("redis://127.0.0.1:" + arguments[0]);
        var driver = new Driver((Redisson) Redisson.create(config));
        try (var pool = Executors.newCachedThreadPool()) {
            for (var line = IO.readln(); line != null; line = IO.readln()) {
                var words = line.split(" ", 3);
                var end = Instant.now().plusMillis(Long.parseLong(words[2]));
                Callable<Long> thread = () -> driver.repeat(words[0], end);
                long done = 0;
                for (var result : pool.invokeAll(Collections.nCopies(Integer.parseInt(words[1]), thread))) {
                    done += result.get();
                }
                IO.println(done);
            }
        } finally {
            driver.redisson.shutdown();
        }
    }

    private long repeat(String work, Instant end) {
        long done = 0;
        do {
            switch (work) {
                case "record" -> theirs("key:recorded");
                case "lock" -> theirs("lock:" + lastNumber.incrementAndGet());
                case "hand-off" -> theirs("lock");
                case "cachewall-lock" -> ours("lock:" + lastNumber.incrementAndGet());
                case "cachewall-hand-off" -> ours("lock");
                default -> throw new IllegalArgumentException(work);
            }
            done++;
        } while (Instant.now().isBefore(end));
        return done;
    }

    @SuppressWarnings("LockNotBeforeTry") // Nothing runs under the lock.
    private void theirs(String name) {
        var lock = redisson.getLock(name);
        lock.lock(TTL_MS, TimeUnit.MILLISECONDS);
        lock.unlock();
    }

    private void ours(String name) {
        var token = process + ":" + lastNumber.incrementAndGet();
        if (send(ACQUIRE, name, token, TTL_MS, "MAXWAIT", TTL_MS) == null || send(RELEASE, name, token) != 1) {
            throw new IllegalStateException(name + " was not taken and released");
        }
    }

    private Long send(RedisCommand<Long> command, Object... arguments) {
        var executor = redisson.getCommandExecutor();
        return executor.get(
                executor.<Long, Long>writeAsync((String) arguments[0], StringCodec.INSTANCE, command, arguments));
    }
}
