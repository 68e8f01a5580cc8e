package cachewall.net;

import cachewall.CachewallException;
import cachewall.CachewallException.RedisDown;
import cachewall.CachewallException.RedisRefused;
import io.lettuce.core.AbstractRedisClient;
import io.lettuce.core.RedisClient;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.codec.ByteArrayCodec;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Set;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import org.jspecify.annotations.Nullable;

/** Sends each command to its key's primary, and follows a cluster's redirects. Failures are in the replies. */
public final class Router {
    private static final int MAX_REDIRECTS = 8;
    private static final Duration REDIRECT_PAUSE = Duration.ofMillis(10);
    private static final Pattern REDIRECT = Pattern.compile("(MOVED|ASK) \\d+ (.*:\\d+)");

    private final @Nullable Cluster cluster;
    private final Supplier<Layout> layout;
    private volatile @Nullable Node knowsBetter;

    public Router(Supplier<? extends AbstractRedisClient> client, Duration timeout) {
        if (client.get() instanceof RedisClusterClient clustered) {
            cluster = new Cluster(clustered, timeout);
            layout = cluster::layout;
        } else {
            var single = new Layout(new Node(
                    "the server", () -> ((RedisClient) client.get()).connect(ByteArrayCodec.INSTANCE), timeout));
            cluster = null;
            layout = () -> single;
        }
    }

    public boolean isCluster() {
        return cluster != null;
    }

    public Layout layout() {
        return layout.get();
    }

    /** The layout as the cluster has it now. */
    public Layout discover() {
        var preferred = knowsBetter;
        knowsBetter = null;
        return cluster == null
                ? layout()
                : cluster.discover(preferred == null ? layout().primaries() : Set.of(preferred));
    }

    public Reply call(Command command) {
        return call(command, null);
    }

    public Reply call(Command command, @Nullable Block block) {
        var node = layout().owner(command.key);
        return node == null ? unowned() : follow(command, node.call(command, block), block);
    }

    /** One round trip for each node, side by side. */
    public List<Reply> callAll(List<Command> commands) {
        var replies = new Reply[commands.size()];
        var places = new HashMap<Node, List<Integer>>();
        var layout = layout();
        for (int place = 0; place < replies.length; place++) {
            if (layout.owner(commands.get(place).key) instanceof Node node) {
                places.computeIfAbsent(node, _ -> new ArrayList<>()).add(place);
            } else {
                replies[place] = unowned();
            }
        }
        var pending = new HashMap<List<Integer>, Supplier<List<Reply>>>();
        places.forEach((node, own) ->
                pending.put(own, node.start(own.stream().map(commands::get).toList(), null)));
        pending.forEach((own, awaited) -> {
            var answers = awaited.get().iterator();
            own.forEach(place -> replies[place] = follow(commands.get(place), answers.next(), null));
        });
        return Arrays.asList(replies);
    }

    private Reply follow(Command command, Reply first, @Nullable Block block) {
        var reply = first;
        for (int redirects = 0; cluster != null && reply.failure() instanceof RedisRefused refused; redirects++) {
            var redirect = REDIRECT.matcher(refused.reply());
            if (!redirect.matches()) {
                break;
            }
            if (redirects == MAX_REDIRECTS) {
                return new Reply(new RedisDown("the cluster's nodes disagree on a slot", refused));
            }
            LockSupport.parkNanos(REDIRECT_PAUSE.toNanos() * redirects);
            var node = cluster.at(redirect.group(2));
            if (redirect.group(1).equals("ASK")) {
                reply = node.start(List.of(Command.keyless("ASKING"), command), block)
                        .get()
                        .getLast();
            } else {
                knowsBetter = node;
                reply = node.call(command, block);
            }
            reply = new Reply(reply.content(), reply.wasRepeated() || first.wasRepeated());
        }
        return reply;
    }

    private static Reply unowned() {
        return new Reply(new RedisDown("no primary is known for the key's slot", null));
    }

    public boolean isTroubled() {
        var primaries = layout().primaries();
        return knowsBetter != null || primaries.isEmpty() || primaries.stream().anyMatch(Node::isDown);
    }

    /** Learns of a failover, and tries each node that is down with a write that changes nothing. */
    public void recover() {
        try {
            discover();
        } catch (CachewallException _) {
            // The probes below fail for the same reason.
        }
        var layout = layout();
        for (var node : layout.primaries()) {
            if (node.isDown()) {
                node.probe(Command.of("CACHE.FAIL", layout.keyOf(node)).add(1, "BACKOFF", 0));
            }
        }
    }

    /** Throws unless the primaries have the module and accept the user. An outage is no error here. */
    public void check() {
        try {
            var layout = discover();
            for (var node : layout.primaries()) {
                var reply = node.call(Command.of("CACHE.MGET", layout.keyOf(node)), null);
                if (!reply.isDown() && !reply.isRefused("NOPERM") && !reply.isRefused("MOVED")) {
                    reply.check();
                }
            }
        } catch (RedisDown _) {
            // Reads go to the database until it is back.
        }
    }

    public void pingIfTracking() {
        layout().primaries().forEach(Node::pingIfTracking);
    }

    public void close() {
        layout().primaries().forEach(Node::close);
        if (cluster != null) {
            cluster.close();
        }
    }
}
