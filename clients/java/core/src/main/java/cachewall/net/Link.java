package cachewall.net;

import cachewall.CachewallException.ModuleMissing;
import cachewall.CachewallException.RedisDown;
import cachewall.CachewallException.RedisRefused;
import io.lettuce.core.RedisChannelHandler;
import io.lettuce.core.RedisCommandTimeoutException;
import io.lettuce.core.RedisConnectionStateListener;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.codec.StringCodec;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/**
 * One connection, for as long as it is unbroken. Lettuce would reconnect and send unanswered commands again, which
 * charges a rate limit twice and hides that leases and tracking have ended. So a break closes the link for good.
 */
final class Link {
    /** Refusals that end by themselves, or when another node takes over. */
    static final Pattern OUTAGE = Pattern.compile(
            "READONLY|LOADING|CLUSTERDOWN|MASTERDOWN|BUSY |MISCONF|NOREPLICAS|UNBLOCKED|ERR max number of clients");

    private final String server;
    private final StatefulRedisConnection<byte[], byte[]> connection;
    private final AtomicBoolean isClosed = new AtomicBoolean();
    private volatile @Nullable Tracker tracker;
    private volatile boolean hasTimedOut;
    private volatile long lastReply;

    Link(String server, StatefulRedisConnection<byte[], byte[]> connection) {
        this.server = server;
        this.connection = connection;
        connection.setTimeout(Duration.ZERO);
        connection.addListener(new RedisConnectionStateListener() {
            @Override
            public void onRedisDisconnected(RedisChannelHandler<?, ?> handler) {
                close();
            }
        });
    }

    boolean isOpen() {
        return !isClosed.get() && connection.isOpen();
    }

    boolean hasTimedOut() {
        return hasTimedOut;
    }

    boolean isTracking() {
        return tracker != null;
    }

    CompletableFuture<Reply> send(Command command) {
        var call = new Call(command);
        connection.dispatch(call);
        return call.reply;
    }

    /** With no other caller's command between them. */
    List<CompletableFuture<Reply>> send(List<Command> commands) {
        var calls = commands.stream().map(Call::new).toList();
        connection.dispatch(calls);
        return calls.stream().map(call -> call.reply).toList();
    }

    /** Gives up, and closes the link, once the server has answered nothing at all for that long. */
    Reply await(CompletableFuture<Reply> reply, Duration silence, Runnable onInterrupt) {
        if (!Patience.await(reply, silence, () -> lastReply, onInterrupt)) {
            hasTimedOut = true;
            reply.complete(new Reply(new RedisDown(server + " was silent for " + silence.toMillis() + " ms", null)));
            close();
        }
        return reply.join();
    }

    /** Has the server report changes to the keys that read-only commands name from now on. */
    synchronized void track(Tracker tracker, Duration timeout) {
        if (isTracking()) {
            return;
        }
        if (await(send(Command.keyless("HELLO")), timeout, () -> {})
                        .field("proto")
                        .integer()
                < 3) {
            throw new IllegalStateException("the in-process level needs RESP3, and Lettuce is set to RESP2");
        }
        connection.addListener(message -> {
            if (message.getType().equals("invalidate")) {
                if (message.getContent(StringCodec.UTF8::decodeKey).get(1) instanceof List<?> keys) {
                    keys.forEach(key -> tracker.forget((String) key));
                } else {
                    tracker.forgetAll();
                }
            }
        });
        await(send(Command.keyless("CLIENT").add("TRACKING", "ON")), timeout, () -> {})
                .check();
        this.tracker = tracker;
    }

    @SuppressWarnings("FutureReturnValueIgnored")
    void close() {
        if (!isClosed.getAndSet(true)) {
            // A client that shuts down has closed it, and would warn.
            if (!(connection instanceof RedisChannelHandler<?, ?> handler && handler.isClosed())) {
                connection.closeAsync();
            }
            if (tracker != null) {
                tracker.forgetAll();
            }
        }
    }

    private RuntimeException refusal(String error) {
        if (OUTAGE.matcher(error).lookingAt()) {
            return new RedisDown(server + " answered " + error, null);
        }
        var isOurs = error.matches("(?s)ERR unknown command .(CACHE|LOCK|RATE|CW)\\..*");
        return isOurs ? new ModuleMissing(server) : new RedisRefused(error, null);
    }

    private final class Call extends io.lettuce.core.protocol.Command<byte[], byte[], Reply> {
        final CompletableFuture<Reply> reply = new CompletableFuture<>();

        Call(Command command) {
            super(command.name, new ReplyOutput(), command.arguments);
        }

        @Override
        public void complete() {
            super.complete();
            lastReply = System.nanoTime();
            reply.complete(output.hasError() ? new Reply(refusal(output.getError())) : output.get());
        }

        @Override
        public void cancel() {
            super.cancel();
            fail(null);
        }

        @Override
        public boolean completeExceptionally(Throwable cause) {
            // The application's time-out for commands knows nothing of those that block.
            if (cause instanceof RedisCommandTimeoutException) {
                return false;
            }
            super.completeExceptionally(cause);
            fail(cause);
            return true;
        }

        private void fail(@Nullable Throwable cause) {
            close();
            var why = hasTimedOut ? " is silent" : " closed the connection";
            reply.complete(new Reply(new RedisDown(server + why, cause)));
        }
    }
}
