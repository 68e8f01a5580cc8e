package cachewall.net;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.cluster.SlotHash;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** Which primary has which slots. A new one is made only when that changes. */
public final class Layout {
    final Map<Node, List<Integer>> slots;
    private final @Nullable Node only;
    private final @Nullable Node[] owners;
    private final int shards;

    /** Outside a cluster. */
    Layout(Node only) {
        this.only = only;
        slots = Map.of(only, List.of(0));
        owners = new Node[0];
        shards = 1;
    }

    Layout(Map<Node, List<Integer>> slots) {
        this.slots = slots;
        only = null;
        owners = new Node[SlotHash.SLOT_COUNT];
        slots.forEach((node, own) -> own.forEach(slot -> owners[slot] = node));
        shards = (int) slots.values().stream().filter(own -> !own.isEmpty()).count();
    }

    /** Also those without slots, to which keys may be moving. */
    public Set<Node> primaries() {
        return slots.keySet();
    }

    /** A primary's part of a cap for the whole cluster. */
    public int share(int cap) {
        return Math.max(1, cap / Math.max(1, shards));
    }

    public @Nullable Node owner(byte[] key) {
        return only != null ? only : owners[SlotHash.getSlot(key)];
    }

    /** A key that the node serves. */
    String keyOf(Node node) {
        var keys = IntStream.range(0, SlotHash.SLOT_COUNT * 8).mapToObj(number -> "cachewall:probe:" + number);
        return keys.filter(key -> owner(key.getBytes(UTF_8)) == node)
                .findFirst()
                .orElse("cachewall:probe");
    }
}
