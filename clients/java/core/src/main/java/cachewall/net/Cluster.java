package cachewall.net;

import static io.lettuce.core.cluster.models.partitions.RedisClusterNode.NodeFlag.FAIL;
import static io.lettuce.core.cluster.models.partitions.RedisClusterNode.NodeFlag.HANDSHAKE;
import static io.lettuce.core.cluster.models.partitions.RedisClusterNode.NodeFlag.NOADDR;

import cachewall.CachewallException;
import cachewall.CachewallException.RedisDown;
import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.cluster.RedisClusterClient;
import io.lettuce.core.cluster.models.partitions.ClusterPartitionParser;
import io.lettuce.core.cluster.models.partitions.RedisClusterNode;
import io.lettuce.core.codec.ByteArrayCodec;
import java.time.Duration;
import java.util.Collection;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.StreamSupport;

/**
 * Finds a cluster's nodes. It asks them over its own links: Lettuce's refresh is off by default, and waits a minute for a
 * frozen node.
 */
final class Cluster {
    private final List<RedisURI> seeds;
    private final RedisClient direct;
    private final Duration timeout;
    private final Map<String, Node> nodes = new ConcurrentHashMap<>();
    private volatile Layout layout = new Layout(Map.of());

    Cluster(RedisClusterClient application, Duration timeout) {
        this.timeout = timeout;
        seeds = seedsOf(application);
        direct = RedisClient.create(application.getResources());
        direct.setOptions(application.getOptions());
    }

    /** No public method has them, and the URIs of its partitions may lack their password and TLS. */
    private static List<RedisURI> seedsOf(RedisClusterClient client) {
        try {
            var getter = RedisClusterClient.class.getDeclaredMethod("getInitialUris");
            getter.setAccessible(true);
            return StreamSupport.stream(((Iterable<?>) getter.invoke(client)).spliterator(), false)
                    .map(RedisURI.class::cast)
                    .toList();
        } catch (ReflectiveOperationException error) {
            throw new IllegalStateException("this version of Lettuce is not supported", error);
        }
    }

    private Node at(RedisURI uri) {
        return at(uri.getHost() + ":" + uri.getPort());
    }

    Layout layout() {
        return layout;
    }

    /** The node at {@code host:port}. */
    Node at(String address) {
        return nodes.computeIfAbsent(address, _ -> new Node(address, () -> connect(address), timeout));
    }

    private StatefulRedisConnection<byte[], byte[]> connect(String address) {
        var colon = address.lastIndexOf(':');
        var uri = RedisURI.builder(seeds.getFirst())
                .withHost(address.substring(0, colon))
                .withPort(Integer.parseInt(address.substring(colon + 1)));
        return direct.connect(ByteArrayCodec.INSTANCE, uri.build());
    }

    /** Takes the layout from the first node that answers, starting with {@code preferred}. */
    Layout discover(Collection<Node> preferred) {
        // A seed's name may lead to new nodes when all the known ones are gone.
        seeds.forEach(this::at);
        CachewallException failure = new RedisDown("no node of the cluster is known", null);
        var order = Comparator.comparing(Node::isDown).thenComparing(node -> !preferred.contains(node));
        for (var node : nodes.values().stream().sorted(order).toList()) {
            var reply = node.call(Command.keyless("CLUSTER").add("NODES").evenIfDown(), null);
            if (reply.failure() instanceof CachewallException failed) {
                failure = failed;
            } else {
                var host = node.toString().substring(0, node.toString().lastIndexOf(':'));
                // A node that has met no other does not know its own address.
                return adopt(
                        ClusterPartitionParser.parse(reply.text().replaceFirst("^(\\w+) :(?!0@)", "$1 " + host + ":")));
            }
        }
        throw failure;
    }

    private synchronized Layout adopt(Iterable<RedisClusterNode> members) {
        var slots = new HashMap<Node, List<Integer>>();
        var known = new HashSet<Node>();
        for (var member : members) {
            if (member.getUri() != null && !member.is(NOADDR) && !member.is(HANDSHAKE)) {
                var node = at(member.getUri());
                known.add(node);
                if (member.getRole().isUpstream()
                        && !(member.is(FAIL) && member.getSlots().isEmpty())) {
                    slots.put(node, member.getSlots());
                }
            }
        }
        if (!slots.equals(layout.slots)) {
            layout = new Layout(slots);
            for (var node : List.copyOf(nodes.values())) {
                if (!known.contains(node)) {
                    nodes.remove(node.toString());
                    node.close();
                }
            }
        }
        return layout;
    }

    void close() {
        nodes.values().forEach(Node::close);
        direct.shutdown(Duration.ZERO, timeout);
    }
}
