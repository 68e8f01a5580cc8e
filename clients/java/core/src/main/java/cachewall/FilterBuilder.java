package cachewall;

import cachewall.CachewallException.LockLost;
import cachewall.net.Command;
import cachewall.net.Reply;
import cachewall.net.Router;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Builds a filter, catches it up after a restart or a failover, and moves its mark. */
final class FilterBuilder {
    static final Duration LOOK_EVERY = Duration.ofSeconds(1);
    private static final Duration MOVE_MARK_EVERY = Duration.ofMinutes(1);

    /** One step, so that no add falls between the old filter and the new, and the epoch is the new one's. */
    private static final String RESERVE_ANEW = """
            redis.call('DEL', KEYS[1])
            redis.call('CW.BF.RESERVE', KEYS[1], '0.001', ARGV[1])
            return redis.call('CACHE.INFO', KEYS[1])""";

    /** {@code EPOCH} needs a mark. Until there is one, this proves that the filter is the one that was added to. */
    private static final String TRUST_IF_EPOCH = """
            local info = redis.call('CACHE.INFO', KEYS[1]) or {}
            for i = 1, #info, 2 do
              if info[i] == 'epoch' and info[i + 1] == tonumber(ARGV[1]) then
                return redis.call('CACHE.TRUST', KEYS[1], unpack(ARGV, 2))
              end
            end
            return redis.error_reply('ERR the filter was replaced while it was built')""";

    private record State(boolean isTrusted, @Nullable String mark, long epoch) {
        static State of(Reply info) {
            if (info.isNil()) {
                return new State(false, null, 0);
            }
            Text.require(
                    info.field("kind").text().equals("bloom"),
                    "the filter's key holds something other than a Bloom filter");
            var mark = info.field("mark");
            return new State(
                    info.field("trusted").integer() == 1,
                    mark.isNil() ? null : mark.text(),
                    info.field("epoch").integer());
        }
    }

    private final Router router;
    private final IdFilter filter;
    private final long capacity;
    private final IdSource source;
    private final LockRequest lock;
    /** While the mark moves, another process is looking after it. */
    private @Nullable String seenMark;

    private Deadline nextMove = Deadline.in(MOVE_MARK_EVERY);

    FilterBuilder(Router router, IdFilter filter, long capacity, IdSource source, LockRequest lock) {
        this.router = router;
        this.filter = filter;
        this.capacity = capacity;
        this.source = source;
        this.lock = lock;
    }

    void look() {
        var state = state();
        if (state.isTrusted) {
            var isDue = nextMove.hasPassed() && Objects.equals(state.mark, seenMark);
            if (isDue || !Objects.equals(state.mark, seenMark)) {
                nextMove = Deadline.in(MOVE_MARK_EVERY);
                seenMark = state.mark;
            }
            if (!isDue) {
                return;
            }
        }
        try (var held = lock.tryAcquire()) {
            // Another builder may have finished just before the lock was granted.
            if (held != null && state().equals(state)) {
                work(state, held);
            }
        } catch (InterruptedException _) {
            Thread.currentThread().interrupt();
        } catch (RuntimeException error) {
            throw error;
        } catch (Exception error) {
            throw new IllegalStateException("could not read the ids for " + Text.quote(filter.name()), error);
        }
    }

    private void work(State found, Lock held) throws Exception {
        var state = found.isTrusted || found.mark != null
                ? found
                : State.of(
                        router.call(Command.script(RESERVE_ANEW, filter.name()).add(capacity)));
        var newest = state.isTrusted ? scan(state, held, _ -> {}) : addAll(state, held);
        if (!state.isTrusted) {
            trust(state, null);
        }
        // A row before the newest may have been uncommitted, with only the application's own add to show for it.
        // A failover can lose that add and keep the mark, so the mark moves only after another wait and scan.
        if (newest != null) {
            addAll(state, held);
            trust(state, newest);
        }
    }

    private @Nullable String addAll(State state, Lock held) throws Exception {
        source.awaitOpenInserts();
        return scan(state, held, filter::addAll);
    }

    /** The newest mark, if there are rows after the filter's. */
    private @Nullable String scan(State state, Lock held, Consumer<List<?>> each) throws Exception {
        String newest = null;
        while (true) {
            Deadline.checkInterrupt();
            if (!held.isHeld()) {
                throw new LockLost(filter.name() + ":builder");
            }
            var after = newest == null ? state.mark : newest;
            var page = source.idsAfter(after);
            if (page == null || page.ids().isEmpty()) {
                return newest;
            }
            Text.require(!page.mark().equals(after), "idsAfter must give a mark after the one that it was given");
            each.accept(page.ids());
            newest = page.mark();
        }
    }

    private void trust(State state, @Nullable String mark) {
        var trust = state.mark == null
                ? Command.script(TRUST_IF_EPOCH, filter.name())
                : Command.of("CACHE.TRUST", filter.name()).add("EPOCH");
        router.call(trust.add(state.epoch, mark == null ? List.of() : List.of("MARK", mark)))
                .check();
    }

    private State state() {
        return State.of(router.call(Command.of("CACHE.INFO", filter.name())));
    }
}
