package cachewall;

import static java.util.Objects.requireNonNull;

import cachewall.CachewallException.Unavailable;
import cachewall.CachewallException.Unstorable;
import cachewall.net.Command;
import cachewall.net.Reply;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.Semaphore;
import org.jspecify.annotations.Nullable;

/** One read of many keys, with one query for each round of leases. It never waits while it holds a lease. */
final class PageReader<V, E extends Exception> {
    private final Asker asker;
    private final Codec<V> codec;
    private final Loader<List<String>, Map<String, Row<V>>, E> query;
    /** The keys that have their row, which may be null. */
    private final Map<String, @Nullable V> rows = new HashMap<>();

    private final Map<String, Integer> undecodable = new HashMap<>();
    private final List<Lease> leases = new ArrayList<>();
    private final Map<String, Answer> unanswered = new LinkedHashMap<>();
    private final List<String> bypassed = new ArrayList<>();
    private String batch = "";

    PageReader(Asker asker, Codec<V> codec, Loader<List<String>, Map<String, Row<V>>, E> query) {
        this.asker = asker;
        this.codec = codec;
        this.query = query;
    }

    List<@Nullable V> read(List<String> keys) throws E {
        keys.forEach(asker.loading::refuse);
        var page = new ArrayList<@Nullable V>(keys.size());
        var wanted = new LinkedHashSet<String>();
        var elements = asker.peek(keys).iterator();
        for (var key : keys) {
            var element = elements.next();
            var fresh = element.content() instanceof byte[] bytes ? decode(bytes) : null;
            page.add(fresh);
            if (fresh == null && !isSettledBy(key, element)) {
                wanted.add(key);
            }
        }
        if (rows.keySet().containsAll(wanted)) {
            reloadInBackground(List.copyOf(wanted));
        } else {
            complete(List.copyOf(wanted));
        }
        for (int place = 0; place < page.size() && !rows.isEmpty(); place++) {
            if (page.get(place) == null) {
                page.set(place, rows.get(keys.get(place)));
            }
        }
        return page;
    }

    /** Notes an absent mark, which needs nothing more, or a value that is due for a reload. */
    private boolean isSettledBy(String key, Reply element) {
        if (!(element.content() instanceof List)) {
            return false;
        }
        var bytes = Answer.parse(element).value();
        var value = bytes == null ? null : decode(bytes);
        if (bytes == null || value != null) {
            rows.put(key, value);
        }
        return bytes == null;
    }

    private @Nullable V decode(byte[] bytes) {
        try {
            return codec.decode(bytes);
        } catch (RuntimeException _) {
            return null;
        }
    }

    private void complete(List<String> wanted) throws E {
        batch = Text.random();
        try {
            askAll(wanted);
            while (true) {
                if (unanswered.values().contains(Answer.FAILED) && leases.isEmpty()) {
                    throw new Unavailable(wanted.getFirst(), "loads of its page are failing");
                }
                if (unanswered.isEmpty() && leases.stream().allMatch(lease -> rows.containsKey(lease.key()))) {
                    break;
                }
                if (leases.isEmpty()) {
                    await();
                } else {
                    load();
                    batch = Text.random();
                }
                askAll(List.copyOf(unanswered.keySet()));
            }
            reloadInBackground(List.of());
        } finally {
            handBack();
        }
        loadBypassed();
    }

    private Command question(String key) {
        return asker.question(key).addIf(asker.isInGroup(), "BATCH", batch);
    }

    private void askAll(List<String> keys) {
        var asked = new ArrayList<String>();
        for (var key : keys) {
            if (asker.foregone(key) instanceof Answer answer) {
                sort(key, answer);
            } else {
                asked.add(key);
            }
        }
        var replies =
                asker.engine.router.callAll(asked.stream().map(this::question).toList());
        // Refusals come last, so that all leases are known, and are handed back.
        for (var isRefusal : List.of(false, true)) {
            for (int place = 0; place < asked.size(); place++) {
                if ((replies.get(place).failure() != null) == isRefusal) {
                    sort(asked.get(place), Answer.parse(replies.get(place)));
                }
            }
        }
    }

    private void sort(String key, Answer answer) {
        unanswered.remove(key);
        var lease = asker.accept(key, answer);
        if (answer.status() == Answer.Status.VALUE) {
            var bytes = answer.value();
            var value = bytes == null ? null : decode(bytes);
            if (bytes != null && value == null) {
                asker.discard(key, bytes, lease);
                sort(
                        key,
                        undecodable.merge(key, 1, Integer::sum) < Asker.MAX_UNDECODABLE ? Answer.AGAIN : Answer.BYPASS);
                return;
            }
            rows.put(key, value);
        }
        if (lease != null) {
            leases.add(lease);
        } else if (!rows.containsKey(key)) {
            switch (answer.status()) {
                case WAIT, QUEUED -> unanswered.put(key, answer);
                case FAILED -> unanswered.put(key, Answer.FAILED);
                default -> bypassed.add(key);
            }
        }
    }

    /** Repeats one key until its answer changes. A queued one comes first, since asking keeps the batch's turn. */
    private void await() {
        var queued =
                unanswered.entrySet().stream().filter(entry -> entry.getValue().status() == Answer.Status.QUEUED);
        var key = queued.findFirst()
                .orElse(unanswered.entrySet().iterator().next())
                .getKey();
        var last = requireNonNull(unanswered.get(key));
        for (var answer = last; answer.millis() > 0 && answer.status() == last.status(); ) {
            Deadline.checkInterrupt();
            if (asker.deadline().hasPassed()) {
                if (!asker.isImpatient()) {
                    throw new Unavailable(key, "the database is too busy");
                }
                bypassed.addAll(unanswered.keySet());
                unanswered.clear();
                return;
            }
            answer = asker.askAfterWaiting(key, question(key), answer, () -> {});
            sort(key, answer);
        }
    }

    private void load() throws E {
        var held = List.copyOf(leases);
        leases.clear();
        Map<String, Row<V>> loaded;
        try {
            loaded = query(held.stream().map(Lease::key).toList());
        } catch (Throwable error) {
            asker.end(
                    held.stream().map(lease -> lease.fail(asker.engine, error)).toList());
            throw error;
        }
        Unstorable unstorable = null;
        var endings = new ArrayList<Command>();
        for (var lease : held) {
            try {
                var row = loaded.getOrDefault(lease.key(), Row.of(null));
                endings.add(lease.fill(asker.shelf, Encoded.of(lease.key(), row, codec)));
            } catch (Unstorable error) {
                endings.add(lease.fail(asker.engine, error));
                unstorable = error;
            }
        }
        asker.store(held, endings);
        if (unstorable != null) {
            throw unstorable;
        }
    }

    private Map<String, Row<V>> query(List<String> keys) throws E {
        Deadline.checkInterrupt();
        var loaded = asker.loading.and(Set.copyOf(keys)).call(() -> query.load(keys));
        keys.forEach(key -> rows.put(key, loaded.getOrDefault(key, Row.of(null)).value()));
        return loaded;
    }

    private void loadBypassed() throws E {
        if (bypassed.isEmpty()) {
            return;
        }
        var places = asker.isImpatient() ? new Semaphore(1) : asker.shelf.outageLoads();
        if (!asker.deadline().acquire(places)) {
            throw new Unavailable(bypassed.getFirst(), "the database is too busy");
        }
        try {
            query(bypassed);
        } finally {
            places.release();
        }
    }

    /** Reloads the keys that it has leases for, and those of the {@code due} ones that it gets leases for. */
    private void reloadInBackground(List<String> due) {
        if (due.isEmpty() && leases.isEmpty()) {
            return;
        }
        var reader = new PageReader<>(asker.inBackground(), codec, query);
        reader.leases.addAll(leases);
        reader.batch = Text.random();
        var hasStarted = asker.engine.refreshes.start(() -> {
            try {
                reader.askAll(due);
                if (!reader.leases.isEmpty()) {
                    reader.load();
                }
                return true;
            } finally {
                reader.handBack();
            }
        });
        if (hasStarted) {
            leases.clear();
        }
    }

    private void handBack() {
        asker.end(leases.stream().map(Lease::handBack).toList());
        leases.clear();
    }
}
