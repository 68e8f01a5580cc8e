package cachewall;

import static java.lang.System.Logger.Level.WARNING;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * What the cache puts off for one database transaction. The framework calls {@link #beforeCommit}, then {@link #committed}
 * unless it rolled back, and last {@link #ended}, all on the transaction's thread.
 */
public final class Transaction {
    /** A transaction that reads more rows than this stores only the first. */
    private static final int MAX_STORES = 10_000;

    /** What the database lets a transaction see. These are asked only for a miss or a lock. */
    public interface View {
        Duration age();

        /** Each query sees all that has been committed before it. */
        boolean seesEachCommit();

        /** It is known that no query sees what was committed after the first. */
        boolean isFrozen();
    }

    private record Target(Backlog backlog, Object what) {}

    /** @param own what the transaction itself reads in its place */
    private record Change(Answer own, Runnable apply, Runnable purge) {}

    private final boolean isReadOnly;
    private final View view;
    private final Map<Target, Change> changes = new LinkedHashMap<>();
    private final Set<String> sweptPrefixes = new HashSet<>();
    private final Set<String> readKeys = new HashSet<>();
    private final List<Runnable> stores = new ArrayList<>();
    private final List<Lock> locks = new ArrayList<>();

    public Transaction(boolean isReadOnly, View view) {
        this.isReadOnly = isReadOnly;
        this.view = view;
    }

    /** Throws if the thread has lost a lock that it still relies on, so that its work is not committed. */
    public void beforeCommit() {
        Locks.checkThread();
    }

    /** A failure is only logged: the commit stands, and a purge that got no answer is sent later. */
    public void committed() {
        // Changes first: they void the leases of rows that were read before them.
        runAll(Stream.concat(changes.values().stream().map(Change::apply), stores.stream())
                .toList());
        changes.clear();
        stores.clear();
    }

    /** After a rollback to a savepoint, or a commit that may or may not have happened, only purges are safe. */
    public void doubt() {
        changes.replaceAll((_, change) -> new Change(Answer.BYPASS, change.purge, change.purge));
        stores.clear();
    }

    public void ended() {
        runAll(locks.stream().<Runnable>map(lock -> lock::release).toList());
        locks.clear();
    }

    private static void runAll(List<Runnable> steps) {
        RuntimeException failure = null;
        for (var step : steps) {
            try {
                step.run();
            } catch (RuntimeException error) {
                failure = error;
            }
        }
        if (failure != null) {
            Engine.LOG.log(WARNING, "could not update Redis after a transaction", failure);
        }
    }

    boolean isReadOnly() {
        return isReadOnly;
    }

    View view() {
        return view;
    }

    /** A writer's settle time refuses an old snapshot's row only if the snapshot is younger than that time. */
    boolean mayStore(Duration settle, boolean hasSnapshot) {
        return changes.isEmpty()
                && readKeys.size() < MAX_STORES
                && (!hasSnapshot || view.age().compareTo(settle) < 0);
    }

    @Nullable
    Answer own(Backlog backlog, String key) {
        if (sweptPrefixes.stream().anyMatch(key::startsWith)) {
            return Answer.BYPASS;
        }
        var change = changes.get(new Target(backlog, key));
        // A second read would wait for the lease of the first.
        return change != null ? change.own : readKeys.contains(key) ? Answer.BYPASS : null;
    }

    void change(Backlog backlog, String key, Answer own, Runnable apply, Runnable purge) {
        var target = new Target(backlog, key);
        // A soft purge must not stand in for a strict one.
        var isAgain = changes.remove(target) != null;
        changes.put(target, new Change(own, isAgain && own.equals(Answer.BYPASS) ? purge : apply, purge));
    }

    void sweep(Backlog backlog, List<Sweep> sweeps) {
        // Which keys have a tag is not known here.
        sweptPrefixes.add(sweeps.getFirst() instanceof Sweep.Prefix prefix ? prefix.text() : "");
        var target = new Target(backlog, sweeps);
        changes.remove(target);
        changes.put(target, new Change(Answer.BYPASS, () -> backlog.sweep(sweeps), () -> backlog.sweep(sweeps)));
    }

    void storeAfterCommit(List<String> keys, Runnable store) {
        readKeys.addAll(keys);
        stores.add(store);
    }

    void releaseAtEnd(Lock lock) {
        locks.add(lock);
    }
}
