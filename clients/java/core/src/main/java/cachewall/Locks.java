package cachewall;

import static java.nio.charset.StandardCharsets.UTF_8;

import cachewall.CachewallException.LockBusy;
import cachewall.net.Block;
import cachewall.net.Command;
import cachewall.net.Reply;
import com.github.benmanes.caffeine.cache.Caffeine;
import com.github.benmanes.caffeine.cache.LoadingCache;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ScheduledThreadPoolExecutor;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** Gets locks granted. The callers of a key queue among themselves, and the first of them waits in the server's queue. */
final class Locks {
    static final ScheduledThreadPoolExecutor TIMER = new ScheduledThreadPoolExecutor(
            1, Thread.ofPlatform().name("cachewall-locks").daemon().factory());
    private static final String PROCESS = host() + ":" + ProcessHandle.current().pid() + ":";
    /** While no link is free for waiting. */
    private static final Duration POLL = Duration.ofMillis(20);

    private record Name(Locks locks, String key) {}

    /** What each thread holds. Another thread may release it. */
    private static final ThreadLocal<Map<Name, Hold>> HELD = ThreadLocal.withInitial(ConcurrentHashMap::new);

    final Engine engine;
    private final LoadingCache<String, Semaphore> lines =
            Caffeine.newBuilder().weakValues().executor(Runnable::run).build(_ -> new Semaphore(1, true));

    static {
        TIMER.setRemoveOnCancelPolicy(true);
    }

    Locks(Engine engine) {
        this.engine = engine;
    }

    private static String host() {
        try {
            return InetAddress.getLocalHost().getHostName();
        } catch (UnknownHostException unresolved) {
            // The message starts with the name that has no address.
            return String.valueOf(unresolved.getMessage()).replaceFirst(":.*", "");
        }
    }

    static void checkThread() {
        HELD.get().values().forEach(Hold::check);
    }

    <T extends @Nullable Object, X extends Throwable> T asHolder(List<Hold> holds, ScopedValue.CallableOp<T, X> work)
            throws X {
        var held = HELD.get();
        var lent = holds.stream()
                .filter(hold -> !held.containsKey(new Name(this, hold.key)))
                .toList();
        lent.forEach(hold -> held.put(new Name(this, hold.key), hold));
        try {
            return work.call();
        } finally {
            lent.forEach(hold -> held.remove(new Name(this, hold.key), hold));
        }
    }

    Lock acquire(LockRequest request) {
        var deadline = Deadline.in(request.maxWait);
        var token = PROCESS + Text.random();
        var holds = new ArrayList<Hold>();
        var lock = new Lock(holds, this);
        try {
            for (var key : request.keys) {
                holds.add(reenter(request, key) instanceof Hold hold ? hold : take(request, key, token, deadline));
            }
            holds.forEach(Hold::check);
            return lock;
        } catch (RuntimeException error) {
            lock.release();
            throw error;
        }
    }

    private @Nullable Hold reenter(LockRequest request, String key) {
        var hold = HELD.get().get(new Name(this, key));
        if (hold != null && !hold.mode.isEmpty() && !hold.mode.equals(request.mode)) {
            throw new IllegalStateException("this thread holds the lock " + Text.quote(key) + " in a weaker mode");
        }
        return hold != null && hold.enter() ? hold : null;
    }

    private Hold take(LockRequest request, String key, String token, Deadline deadline) {
        if (engine.transactions.current() instanceof Transaction transaction
                && transaction.view().isFrozen()) {
            throw new IllegalStateException("take the lock " + Text.quote(key)
                    + " before the transaction: its snapshot may not show what the last holder wrote");
        }
        Deadline.checkInterrupt();
        var line = lines.get(key);
        var isContended = line.availablePermits() == 0;
        // A caller that will not wait must not be refused for another's question that is merely on its way.
        var isInLine = request.maxWait.isPositive();
        if (isInLine && !deadline.acquire(line)) {
            throw new LockBusy(key);
        }
        var end = Deadline.in(request.ttl);
        try {
            var fence = ask(request, key, token, deadline, isContended);
            // Its ttl began at some time in the wait. Asking again starts it anew.
            if (fence.failure() == null
                    && !fence.isNil()
                    && end.left().compareTo(request.ttl.dividedBy(4).multipliedBy(3)) < 0) {
                end = Deadline.in(request.ttl);
                fence = engine.router.call(question(request, key, token));
            }
            if (fence.isDown() || Thread.currentThread().isInterrupted()) {
                // It may have been granted.
                Hold.release(engine.router, key, token, Deadline.in(request.ttl));
                Deadline.checkInterrupt();
            }
            if (fence.isNil()) {
                throw new LockBusy(key);
            }
            var held = HELD.get();
            var name = new Name(this, key);
            var hold = new Hold(
                    engine.router,
                    request,
                    key,
                    token,
                    fence.integer(),
                    end,
                    () -> held.computeIfPresent(name, (_, last) -> last.token.equals(token) ? null : last));
            held.put(name, hold);
            return hold;
        } finally {
            if (isInLine) {
                line.release();
            }
        }
    }

    private Reply ask(LockRequest request, String key, String token, Deadline deadline, boolean isContended) {
        var router = engine.router;
        var reply = Reply.NIL;
        for (var isFirst = true;
                isFirst
                        || (reply.content() == null
                                && !deadline.hasPassed()
                                && !Thread.currentThread().isInterrupted());
                isFirst = false) {
            var node = router.layout().owner(key.getBytes(UTF_8));
            if ((isContended || !isFirst) && node != null && node.lockWaits.tryAcquire()) {
                try {
                    var block = new Block(deadline.left(), () -> Hold.release(router, key, token, deadline));
                    reply = router.call(question(request, key, token).add("MAXWAIT", block.time()), block);
                } finally {
                    node.lockWaits.release();
                }
            } else {
                if (!isFirst) {
                    deadline.orIn(POLL).sleep();
                }
                reply = router.call(question(request, key, token));
            }
        }
        return reply;
    }

    private static Command question(LockRequest request, String key, String token) {
        return Command.of("LOCK.ACQUIRE", key).add(token, request.ttl, request.mode);
    }
}
