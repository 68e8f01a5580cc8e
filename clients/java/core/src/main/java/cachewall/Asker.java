package cachewall;

import static java.lang.System.Logger.Level.WARNING;
import static java.nio.charset.StandardCharsets.UTF_8;

import cachewall.net.Block;
import cachewall.net.Command;
import cachewall.net.Reply;
import io.lettuce.core.cluster.SlotHash;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** How one call talks to the cache, which depends on whether it runs inside a loader or a transaction. */
final class Asker {
    /** After this many stored values that it cannot decode, a read stops purging them. */
    static final int MAX_UNDECODABLE = 3;

    private static final Duration LONGEST_BLOCK = Duration.ofSeconds(1);
    /** The loader that a nested read waits for may be waiting for the nested read's own. */
    private static final Duration NESTED_WAIT = Duration.ofSeconds(1);
    /** The loader that it waits for may need the connection that it holds. */
    private static final Duration WAIT_WITH_CONNECTION = Duration.ofMillis(100);

    private static final int KEYS_PER_PEEK = 2000;
    /** A killed process delays a key by a second, and a slow loader stays the only one for half a minute. */
    private static final List<byte[]> LEASE = Command.words("LEASE 1000 KEEPALIVE 30000");

    private static final List<byte[]> BREAKER = Command.words("BREAKER 5 1000");

    final Shelf shelf;
    final Engine engine;
    final Loading loading;
    final @Nullable Transaction transaction;
    private @Nullable Deadline deadline;
    private boolean isImpatient;

    Asker(Shelf shelf) {
        this(shelf, Loading.current(), shelf.engine().transactions.current());
    }

    private Asker(Shelf shelf, Loading loading, @Nullable Transaction transaction) {
        this.shelf = shelf;
        this.engine = shelf.engine();
        this.loading = loading;
        this.transaction = transaction;
    }

    Asker inBackground() {
        return new Asker(shelf, loading, null);
    }

    /** It runs from when it is first needed, so that a hit does not pay for it. */
    Deadline deadline() {
        if (deadline == null) {
            var holdsConnection = transaction != null || engine.transactions.holdsConnection();
            isImpatient = holdsConnection || loading.isAnything();
            deadline = Deadline.in(engine.maxWait)
                    .orIn(holdsConnection ? WAIT_WITH_CONNECTION : isImpatient ? NESTED_WAIT : engine.maxWait);
        }
        return deadline;
    }

    /** Such a caller shares nothing with others, and queries by itself when its time is up. */
    boolean isImpatient() {
        var _ = deadline();
        return isImpatient;
    }

    /** What is known without asking: the transaction's own change, or that a purge has yet to reach the server. */
    @Nullable
    Answer foregone(String key) {
        var own = transaction == null ? null : transaction.own(engine.backlog, key);
        return own == null && engine.backlog.covers(key) ? Answer.BYPASS : own;
    }

    Command question(String key) {
        if (mayWrite()) {
            // Its row is stored after the commit. Others go on after a moment, and a lease that ran out can still fill.
            return Command.of("CACHE.GETOREXPIRE", key).add("LEASE", WAIT_WITH_CONNECTION);
        }
        var question = questionWithoutPlace(key);
        var places = engine.router.layout().share(shelf.maxLoads());
        return isInGroup() ? question.add("GROUP", shelf.group(), places, BREAKER) : question;
    }

    Command questionWithoutPlace(String key) {
        return Command.of("CACHE.GETOREXPIRE", key).add(LEASE);
    }

    boolean isInGroup() {
        return !loading.isAnything() && !mayWrite();
    }

    private boolean mayWrite() {
        return transaction != null && !transaction.isReadOnly();
    }

    Answer ask(String key, Command question) {
        return foregone(key) instanceof Answer answer ? answer : Answer.parse(engine.router.call(question));
    }

    /** Blocks in the server if a link is free for that, and else pauses as it said. */
    Answer askAfterWaiting(String key, Command question, Answer last, Runnable beforeSending) {
        var node = engine.router.layout().owner(key.getBytes(UTF_8));
        if (last.status() == Answer.Status.QUEUED || node == null || !node.readWaits.tryAcquire()) {
            pause(last.millis());
            beforeSending.run();
            return ask(key, question);
        }
        try {
            var block = new Block(deadline().orIn(LONGEST_BLOCK).left());
            beforeSending.run();
            return foregone(key) instanceof Answer answer
                    ? answer
                    : Answer.parse(engine.router.call(question.add("MAXWAIT", block.time()), block));
        } finally {
            node.readWaits.release();
        }
    }

    /** Thousands of keys that are far from their turn would crowd out the fills, so those ask less often. */
    private void pause(long millis) {
        var pausing = engine.pausing.incrementAndGet();
        try {
            // A key that is back within a second keeps its turn.
            deadline()
                    .orIn(Duration.ofMillis(millis < 100 ? millis : Math.clamp(pausing / 5, millis, 900)))
                    .sleep();
        } finally {
            engine.pausing.decrementAndGet();
        }
    }

    /** {@code CACHE.MGET}'s elements, with nil for a key that could not be looked at. */
    List<Reply> peek(List<String> keys) {
        var elements = new ArrayList<>(Collections.nCopies(keys.size(), Reply.NIL));
        var slots = new LinkedHashMap<Integer, List<Integer>>();
        for (int place = 0; place < keys.size(); place++) {
            var key = keys.get(place);
            if (foregone(key) == null) {
                var slot = engine.router.isCluster() ? SlotHash.getSlot(key.getBytes(UTF_8)) : place / KEYS_PER_PEEK;
                slots.computeIfAbsent(slot, _ -> new ArrayList<>()).add(place);
            }
        }
        var commands = new ArrayList<Command>();
        for (var places : slots.values()) {
            var command = Command.of("CACHE.MGET", keys.get(places.getFirst()));
            places.stream().skip(1).forEach(place -> command.add(keys.get(place)));
            commands.add(command);
        }
        var replies = engine.router.callAll(commands).iterator();
        for (var places : slots.values()) {
            var reply = replies.next();
            // A slot that is on the move answers only for single keys.
            if (!reply.isDown() && !reply.isRefused("TRYAGAIN")) {
                var found = reply.list().iterator();
                places.forEach(place -> elements.set(place, found.next()));
            }
        }
        return elements;
    }

    /** The answer's lease, unless the caller's transaction might read a row that must not be stored. */
    @Nullable
    Lease accept(String key, Answer answer) {
        if (answer.lease() == 0) {
            return null;
        }
        var lease = new Lease(
                key, answer.lease(), transaction != null && !transaction.view().seesEachCommit());
        if (transaction != null && !transaction.mayStore(engine.settle, lease.isForSnapshot())) {
            end(List.of(lease.handBack()));
            return null;
        }
        return lease;
    }

    void store(List<Lease> leases, List<Command> endings) {
        if (transaction == null || transaction.isReadOnly()) {
            end(endings);
        } else {
            transaction.storeAfterCommit(leases.stream().map(Lease::key).toList(), () -> end(endings));
        }
    }

    /** A row is good even if it could not be stored, so this only warns. */
    void end(List<Command> endings) {
        var replies = engine.router.callAll(endings);
        // A connection that was opened as its node went down would keep the lease alive. If this fails too, all are
        // closed.
        var unsent = IntStream.range(0, endings.size())
                .filter(at -> replies.get(at).isDown())
                .mapToObj(endings::get)
                .toList();
        if (!unsent.isEmpty()) {
            Thread.startVirtualThread(() -> engine.router.callAll(
                    unsent.stream().map(Command::evenIfDown).toList()));
        }
        replies.stream()
                .filter(reply -> reply.failure() != null && !reply.isDown() && !reply.isRefused("OOM"))
                .findFirst()
                .ifPresent(reply -> Engine.LOG.log(WARNING, "could not end a lease", reply.failure()));
    }

    /** Of all the readers that cannot decode this value, one removes it. */
    void discard(String key, byte[] undecodable, @Nullable Lease refresh) {
        if (refresh != null) {
            end(List.of(refresh.handBack()));
        }
        var reply = engine.router.call(Command.of("CACHE.PURGE", key).add("IFEQ", undecodable));
        engine.forget(key);
        if (!reply.isDown()) {
            reply.check();
        }
    }
}
