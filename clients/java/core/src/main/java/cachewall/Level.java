package cachewall;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.concurrent.TimeUnit.MILLISECONDS;

import cachewall.net.Node;
import cachewall.net.Tracker;
import com.github.benmanes.caffeine.cache.Caffeine;
import java.time.Duration;
import java.util.Map;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A cache's replies, kept in this process until the server reports a change. */
final class Level implements Tracker {
    private static final Duration LONGEST = Duration.ofMinutes(1);

    /** A read under way puts one without an answer, so that a change reported meanwhile is not missed. */
    private static final class Kept {
        final @Nullable Answer answer;
        final Deadline end;

        Kept(@Nullable Answer answer, Deadline end) {
            this.answer = answer;
            this.end = end;
        }
    }

    private final Map<String, Kept> entries;

    Level(int size) {
        entries = Caffeine.newBuilder()
                .maximumSize(size)
                .executor(Runnable::run)
                .<String, Kept>build()
                .asMap();
    }

    @Nullable
    Answer get(String key) {
        var kept = entries.get(key);
        return kept == null || kept.end.hasPassed() ? null : kept.answer;
    }

    Answer askAndKeep(String key, Engine engine, Supplier<Answer> ask) {
        var asked = System.nanoTime();
        var pending = new Kept(null, new Deadline(asked));
        entries.put(key, pending);
        var isWatched =
                engine.router.layout().owner(key.getBytes(UTF_8)) instanceof Node node ? node.watch(key, engine) : null;
        var answer = ask.get();
        if (answer.status() == Answer.Status.VALUE
                && answer.lease() == 0
                && answer.millis() != 0
                && isWatched != null
                && isWatched.get()) {
            // Half of what is left, so that the server sees reads near the end and can refresh early.
            var millis = answer.millis() < 0 ? LONGEST.toMillis() : Math.min(answer.millis() / 2, LONGEST.toMillis());
            entries.replace(key, pending, new Kept(answer, new Deadline(asked + MILLISECONDS.toNanos(millis))));
        } else {
            entries.remove(key, pending);
        }
        return answer;
    }

    @Override
    public void forget(String key) {
        entries.remove(key);
    }

    @Override
    public void forgetAll() {
        entries.clear();
    }
}
