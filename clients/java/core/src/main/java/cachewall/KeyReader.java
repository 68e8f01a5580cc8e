package cachewall;

import static java.util.Objects.requireNonNull;

import cachewall.CachewallException.Unavailable;
import java.util.List;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Takes one read of one key as far as a value, or the duty to load it. */
final class KeyReader<V> {
    private final Asker asker;
    private final String key;
    private final Codec<V> codec;
    private Answer answer = Answer.AGAIN;
    private int undecodable;
    /** The round that this caller leads. Its followers get what the last answer leads to. */
    private Rounds.@Nullable Round led;

    KeyReader(Shelf shelf, String key, Codec<V> codec) {
        asker = new Asker(shelf);
        this.key = key;
        this.codec = codec;
    }

    Read<V> peek() {
        var element = asker.peek(List.of(key)).getFirst();
        var found = element.isNil()
                ? asker.foregone(key)
                : element.content() instanceof byte[] fresh ? Answer.of(fresh) : Answer.parse(element);
        try {
            if (found != null && found.status() == Answer.Status.VALUE) {
                return Read.found(asker, key, codec, found.value() == null ? null : codec.decode(found.value()), null);
            }
        } catch (RuntimeException _) {
            // Another reader may know its type.
        }
        return toLoad(null, () -> {});
    }

    Read<V> read(@Nullable IdFilter filter, Supplier<String> id) {
        asker.loading.refuse(key);
        try {
            var level = asker.shelf.level();
            var known = asker.foregone(key);
            if (known == null && level != null) {
                known = level.get(key);
            }
            answer = known != null ? known : askFirst(filter, id, level);
            return proceed();
        } finally {
            share(Answer.AGAIN);
        }
    }

    private Answer askFirst(@Nullable IdFilter filter, Supplier<String> id, @Nullable Level level) {
        var question = asker.question(key);
        if (filter != null && !asker.engine.router.isCluster()) {
            question.add("FILTER", filter.name(), id.get());
        } else if (filter != null) {
            // The filter is in another slot, so the key's node cannot ask it.
            var element = asker.peek(List.of(key)).getFirst();
            if (element.isNil() && filter.rulesOut(id.get())) {
                return Answer.of(null);
            }
            if (level == null && element.content() instanceof byte[] fresh) {
                return Answer.of(fresh);
            }
        }
        return level == null
                ? asker.ask(key, question)
                : level.askAndKeep(key, asker.engine, () -> asker.ask(key, question));
    }

    private Read<V> proceed() {
        while (true) {
            var read = switch (answer.status()) {
                case VALUE -> decode();
                case LOAD -> toLoad(asker.accept(key, answer), () -> {});
                case FAILED -> {
                    share(answer);
                    throw new Unavailable(key, "its loads are failing");
                }
                case WAIT, QUEUED -> asker.isImpatient() ? waitAlone() : waitTogether();
                case BYPASS -> asker.isImpatient() ? toLoad(null, () -> {}) : queryTogether();
            };
            if (read != null) {
                return read;
            }
        }
    }

    // Each of the next four gives the read's end, or null once it has the next answer.

    private @Nullable Read<V> decode() {
        var bytes = answer.value();
        var lease = asker.accept(key, answer);
        try {
            var value = bytes == null ? null : codec.decode(bytes);
            share(Answer.of(bytes));
            return Read.found(asker, key, codec, value, lease);
        } catch (RuntimeException _) {
            share(Answer.AGAIN);
            asker.discard(key, requireNonNull(bytes), lease);
            answer = ++undecodable < Asker.MAX_UNDECODABLE ? asker.ask(key, asker.question(key)) : Answer.BYPASS;
            return null;
        }
    }

    private @Nullable Read<V> waitAlone() {
        Deadline.checkInterrupt();
        answer = asker.deadline().hasPassed()
                ? Answer.BYPASS
                : asker.askAfterWaiting(key, asker.question(key), answer, () -> {});
        return null;
    }

    private @Nullable Read<V> waitTogether() {
        if (!(lead(asker.engine.waits) instanceof Rounds.Round round)) {
            return null;
        }
        var extra = asker.shelf.extraLoads();
        if (asker.engine.futures.mayWaitFor(asker.shelf) && extra.tryAcquire()) {
            Read<V> read = null;
            try {
                round.start();
                answer = asker.ask(key, asker.questionWithoutPlace(key));
                read = answer.status() == Answer.Status.LOAD ? toLoad(asker.accept(key, answer), extra::release) : null;
            } finally {
                if (read == null) {
                    extra.release();
                }
            }
            if (answer.status() != Answer.Status.WAIT) {
                round.makeWay();
                return read;
            }
        }
        answer = asker.askAfterWaiting(key, asker.question(key), answer, round::start);
        round.makeWay();
        return null;
    }

    private @Nullable Read<V> queryTogether() {
        var places = asker.shelf.outageLoads();
        if (lead(asker.engine.queries) instanceof Rounds.Round round
                && asker.deadline().acquire(places)) {
            round.start();
            return toLoad(null, places::release);
        }
        return null;
    }

    /** The next round once it is due, if this caller leads it. A follower takes its outcome as the answer. */
    private Rounds.@Nullable Round lead(Rounds rounds) {
        Deadline.checkInterrupt();
        var isLate = asker.deadline().hasPassed();
        share(isLate ? Answer.AGAIN : answer);
        if (isLate) {
            throw new Unavailable(key, "the database is too busy");
        }
        var round = rounds.join(key);
        if (!round.isMine()) {
            answer = round.follow(asker.deadline());
            return null;
        }
        led = round;
        return round.awaitTurn(asker.deadline()) ? round : null;
    }

    private Read<V> toLoad(@Nullable Lease lease, Runnable afterwards) {
        var round = led;
        led = null;
        return Read.missed(asker, key, codec, lease, outcome -> {
            afterwards.run();
            if (round != null) {
                round.finish(outcome);
            }
        });
    }

    private void share(Answer answer) {
        if (led != null) {
            led.finish(answer);
            led = null;
        }
    }
}
