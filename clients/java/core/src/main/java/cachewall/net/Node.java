package cachewall.net;

import cachewall.CachewallException;
import cachewall.CachewallException.RedisDown;
import cachewall.CachewallException.RedisRefused;
import io.lettuce.core.RedisCommandExecutionException;
import io.lettuce.core.api.StatefulRedisConnection;
import java.lang.System.Logger.Level;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedDeque;
import java.util.concurrent.Semaphore;
import java.util.function.Supplier;
import javax.net.ssl.SSLHandshakeException;
import org.jspecify.annotations.Nullable;

/** One server: a link that all callers share, spare ones for commands that block, and whether it is down. */
public final class Node {
    private static final System.Logger LOG = System.getLogger("cachewall");
    private static final int WAITING_LINKS = 16;

    /** Who holds one of these may send a command that blocks. Apart, so that long waits for locks delay no reader. */
    public final Semaphore readWaits = new Semaphore(WAITING_LINKS);

    public final Semaphore lockWaits = new Semaphore(WAITING_LINKS);
    public final Semaphore sweeps = new Semaphore(4, true);

    private final String name;
    private final Supplier<StatefulRedisConnection<byte[], byte[]>> connector;
    private final Duration timeout;
    private final Deque<Link> spare = new ConcurrentLinkedDeque<>();
    private final Set<Link> links = ConcurrentHashMap.newKeySet();
    private volatile @Nullable CompletableFuture<Link> shared;
    private volatile @Nullable RedisDown outage;
    private volatile boolean isClosed;

    Node(String name, Supplier<StatefulRedisConnection<byte[], byte[]>> connector, Duration timeout) {
        this.name = name;
        this.connector = connector;
        this.timeout = timeout;
    }

    public boolean isDown() {
        return outage != null;
    }

    /** Never throws: a failure is in the reply. */
    public Reply call(Command command, @Nullable Block block) {
        return start(List.of(command), block).get().getFirst();
    }

    /**
     * Sends the commands, and gives the way to wait for their replies. After a broken link they are sent once more. If
     * that or anything else shows an outage, the node is down until a {@link #probe} succeeds.
     */
    Supplier<List<Reply>> start(List<Command> commands, @Nullable Block block) {
        var down = outage;
        if (down != null && !commands.getLast().isSentWhenDown) {
            var failure = new Reply(new RedisDown(name + " is down", down));
            return () -> commands.stream().map(_ -> failure).toList();
        }
        var first = new Attempt(commands, block);
        return () -> {
            var replies = first.finish();
            if (first.hasBroken
                    && commands.getLast().isRepeatable
                    && (!isDown() || commands.getLast().isSentWhenDown)) {
                replies = new Attempt(commands, block).finish();
                replies.replaceAll(reply -> new Reply(reply.content(), true));
            }
            for (var reply : replies) {
                // One broken link says little about the server.
                if (reply.failure() instanceof RedisDown why && (reply.wasRepeated() || !first.hasBroken)) {
                    goDown(why);
                    break;
                }
            }
            return replies;
        };
    }

    /**
     * Has the server report the next change of the key. The result, asked after the key's read, says if it will.
     * {@code CACHE.GETOREXPIRE} is a write, and those are not tracked.
     */
    public Supplier<Boolean> watch(String key, Tracker tracker) {
        try {
            if (!isDown()) {
                var link = sharedLink();
                link.track(tracker, timeout);
                var exists = link.send(Command.of("EXISTS", key));
                return () -> exists.isDone() && exists.join().failure() == null && link.isOpen();
            }
        } catch (RedisDown why) {
            goDown(why);
        }
        return () -> false;
    }

    /** A frozen server reports no changes, and only a command shows that it is frozen. */
    void pingIfTracking() {
        if (opened(shared) instanceof Link link && link.isTracking()) {
            call(Command.keyless("PING"), null);
        }
    }

    void probe(Command write) {
        if (!call(write.evenIfDown(), null).isDown()) {
            outage = null;
            LOG.log(Level.INFO, "{0} is back", name);
        }
    }

    private void goDown(RedisDown why) {
        if (outage == null && !isClosed) {
            LOG.log(Level.WARNING, "{0}. Until it is back, its keys are read from the database.", why.getMessage());
        }
        outage = why;
        // New links ask Sentinel or the DNS who the primary is now.
        closeLinks();
    }

    void close() {
        isClosed = true;
        closeLinks();
    }

    /** Also those in use, or they would keep alive a lease that can no longer be ended. */
    private void closeLinks() {
        links.forEach(Link::close);
    }

    private static @Nullable Link opened(@Nullable CompletableFuture<Link> link) {
        return link != null
                        && link.state() == CompletableFuture.State.SUCCESS
                        && link.resultNow().isOpen()
                ? link.resultNow()
                : null;
    }

    private Link sharedLink() {
        if (opened(shared) instanceof Link link) {
            return link;
        }
        CompletableFuture<Link> opening;
        synchronized (this) {
            opening = shared;
            if (opening == null || (opening.isDone() && opened(opening) == null)) {
                shared = opening = open();
            }
        }
        return awaitOpen(opening);
    }

    private Link spareLink() {
        for (Link link; (link = spare.poll()) != null; ) {
            if (link.isOpen()) {
                return link;
            }
        }
        return awaitOpen(open());
    }

    /** On a thread of its own, since Lettuce gives a frozen server's handshake a minute. */
    private CompletableFuture<Link> open() {
        var opening = new CompletableFuture<Link>();
        Thread.startVirtualThread(() -> {
            try {
                var link = new Link(name, connector.get());
                links.removeIf(other -> !other.isOpen());
                links.add(link);
                if (isClosed || !opening.complete(link)) {
                    link.close();
                    opening.complete(link);
                }
            } catch (RuntimeException cause) {
                opening.completeExceptionally(cause);
            }
        });
        return opening;
    }

    private Link awaitOpen(CompletableFuture<Link> opening) {
        // A process's first connection spends seconds on loading classes, which is not the server's silence.
        if (!Patience.await(
                opening, timeout, ManagementFactory.getClassLoadingMXBean()::getTotalLoadedClassCount, () -> {})) {
            opening.completeExceptionally(new RedisDown(name + " was silent for " + timeout.toMillis() + " ms", null));
        }
        if (opening.isCompletedExceptionally()) {
            throw cannotConnect(opening.exceptionNow());
        }
        return opening.join();
    }

    /** A wrong password or certificate is no outage: to read from the database instead would hide it. */
    private CachewallException cannotConnect(Throwable failure) {
        for (var cause = failure; cause != null; cause = cause.getCause()) {
            var text = String.valueOf(cause.getMessage());
            if (cause instanceof RedisDown down) {
                return down;
            }
            if (text.startsWith("RedisURI is not available")) {
                return new RedisRefused(
                        "the Lettuce client has no address: name the primary, not a static list of replicas", failure);
            }
            if (cause instanceof RedisCommandExecutionException
                    ? !Link.OUTAGE.matcher(text).lookingAt()
                    : cause instanceof SSLHandshakeException && cause.getCause() != null) {
                return new RedisRefused(text, failure);
            }
        }
        return new RedisDown("cannot connect to " + name, failure);
    }

    @Override
    public String toString() {
        return name;
    }

    /** Commands on their way over one link. */
    private final class Attempt {
        private final @Nullable Block block;
        private @Nullable Link link;
        private List<CompletableFuture<Reply>> sent;
        private boolean hasBroken;

        Attempt(List<Command> commands, @Nullable Block block) {
            this.block = block;
            try {
                link = block == null ? sharedLink() : spareLink();
                sent = commands.size() == 1 ? List.of(link.send(commands.getFirst())) : link.send(commands);
            } catch (CachewallException failure) {
                sent = commands.stream()
                        .map(_ -> CompletableFuture.completedFuture(new Reply(failure)))
                        .toList();
            }
        }

        List<Reply> finish() {
            var replies = new ArrayList<Reply>(sent.size());
            var silence = block == null ? timeout : timeout.plus(block.time());
            for (var reply : sent) {
                replies.add(
                        link == null
                                ? reply.join()
                                : link.await(reply, silence, block == null ? () -> {} : block.cancel()));
            }
            hasBroken = link != null && replies.getLast().isDown() && !link.isOpen() && !link.hasTimedOut();
            if (link != null && block != null) {
                // It stays open, as a lease that it brought lives no longer than it does.
                spare.push(link);
            }
            return replies;
        }
    }
}
