package cachewall;

import cachewall.CachewallException.Recursion;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * The keys whose loaders the running code is inside of. Such code must not wait for a place in a group, since the places
 * may all be held by its callers. A loader that reads the cache from another thread carries this along:
 *
 * {@snippet :
 * var loading = Loading.current();
 * return CompletableFuture.supplyAsync(() -> loading.call(() -> owners.get(id)));
 * }
 */
public final class Loading {
    private static final ScopedValue<Loading> CURRENT = ScopedValue.newInstance();
    static final Loading NOTHING = new Loading(null, Set.of());

    private final @Nullable Loading outer;
    private final Set<String> keys;

    private Loading(@Nullable Loading outer, Set<String> keys) {
        this.outer = outer;
        this.keys = keys;
    }

    public static Loading current() {
        return CURRENT.orElse(NOTHING);
    }

    public <T extends @Nullable Object, X extends Throwable> T call(ScopedValue.CallableOp<T, X> work) throws X {
        return ScopedValue.where(CURRENT, this).call(work);
    }

    public boolean isAnything() {
        return outer != null;
    }

    Loading and(Set<String> more) {
        return new Loading(this, more);
    }

    void refuse(String key) {
        for (var loading = this; loading != null; loading = loading.outer) {
            if (loading.keys.contains(key)) {
                throw new Recursion(key);
            }
        }
    }
}
