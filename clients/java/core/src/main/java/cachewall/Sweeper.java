package cachewall;

import cachewall.net.Block;
import cachewall.net.Command;
import cachewall.net.Node;
import cachewall.net.Router;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.stream.Gatherers;

/** Runs sweeps on a node, over a link that no reader uses. */
record Sweeper(Router router, Duration settle) {
    /** Tags in one command, and keys in one step of a scan. */
    private static final int STEP = 500;
    /** A large tag blocks its link while the server purges it in steps. */
    private static final Block TAG_PURGE = new Block(Duration.ofMinutes(1));

    private static final Block SCAN = new Block(Duration.ZERO);

    void run(Node node, Collection<Sweep> sweeps) {
        node.sweeps.acquireUninterruptibly();
        try {
            for (var isSoft : List.of(false, true)) {
                sweeps.stream()
                        .<String>mapMulti((sweep, tags) -> {
                            if (sweep instanceof Sweep.Tag tag && tag.isSoft() == isSoft) {
                                tags.accept(tag.text());
                            }
                        })
                        .gather(Gatherers.windowFixed(STEP))
                        .forEach(tags -> purgeTags(node, tags, isSoft));
            }
            for (var sweep : sweeps) {
                if (sweep instanceof Sweep.Prefix(var prefix, var takesStrings)) {
                    clear(node, prefix, "cw-entry-");
                    if (takesStrings) {
                        clear(node, prefix, "string");
                    }
                }
            }
        } finally {
            node.sweeps.release();
        }
    }

    Command purge(byte[] key, boolean isSoft) {
        return Command.of("CACHE.PURGE", key).addIf(isSoft, "SOFT").add("SETTLE", settle);
    }

    private void purgeTags(Node node, List<String> tags, boolean isSoft) {
        var purge = Command.keyless("CACHE.PURGETAGS").add(tags.size(), tags).addIf(isSoft, "SOFT");
        node.call(purge.add("SETTLE", settle), TAG_PURGE).check();
    }

    private void clear(Node node, String prefix, String type) {
        var pattern = prefix.replaceAll("[*?\\[\\]\\\\]", "\\\\$0") + "*";
        var cursor = "0";
        do {
            var step =
                    node.call(Command.keyless("SCAN").add(cursor, "MATCH", pattern, "COUNT", STEP, "TYPE", type), SCAN);
            for (var reply : router.callAll(step.get(1).list().stream()
                    .map(key -> purge(key.bytes(), false))
                    .toList())) {
                // The key may have been put to another use since the scan.
                if (!reply.isRefused("WRONGTYPE")) {
                    reply.check();
                }
            }
            cursor = step.get(0).text();
        } while (!cursor.equals("0"));
    }
}
