package cachewall;

import cachewall.net.Command;
import cachewall.net.Router;
import java.util.Collection;
import java.util.List;
import java.util.stream.Gatherers;

/**
 * Knows which ids cannot exist, so that reading them costs no query. One process in the fleet builds it, and catches it up
 * after a restart or a failover; until then it lets all reads through.
 */
public final class IdFilter {
    private static final String RULES_OUT = """
            local info = redis.call('CACHE.INFO', KEYS[1]) or {}
            for i = 1, #info, 2 do
              if info[i] == 'trusted' and info[i + 1] == 1 then
                return 1 - redis.call('CW.BF.EXISTS', KEYS[1], ARGV[1])
              end
            end
            return 0""";

    private final Router router;
    private final String name;

    IdFilter(Router router, String name) {
        this.router = router;
        this.name = name;
    }

    public String name() {
        return name;
    }

    /** Call it after a row's {@code INSERT} and before its commit. If it throws, roll back. */
    public void add(Object id) {
        addAll(List.of(id));
    }

    public void addAll(Collection<?> ids) {
        for (var some : ids.stream()
                .map(String::valueOf)
                .gather(Gatherers.windowFixed(1000))
                .toList()) {
            var reply = router.call(Command.of("CW.BF.INSERT", name).add("NOCREATE", "ITEMS", some));
            // The builder of a missing filter will find the row.
            if (!reply.isRefused("ERR not found")) {
                reply.check();
            }
        }
    }

    /** True only if the id was never added. False also while the filter is being built, or Redis is down. */
    public boolean rulesOut(Object id) {
        var reply = router.call(Command.script(RULES_OUT, name).add(id.toString()));
        return !reply.isDown() && reply.integer() == 1;
    }
}
