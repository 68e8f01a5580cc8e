package cachewall.net;

import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.output.CommandOutput;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Decodes a reply of any shape. Lettuce's own outputs each expect one, and lose a nil array among lists. */
final class ReplyOutput extends CommandOutput<byte[], byte[], Reply> {
    private record OpenList(List<Reply> items, int size) {}

    private final Deque<OpenList> open = new ArrayDeque<>(2);

    ReplyOutput() {
        super(ByteArrayCodec.INSTANCE, null);
    }

    @Override
    public void set(@Nullable ByteBuffer bytes) {
        add(bytes == null ? null : codec.decodeValue(bytes));
    }

    @Override
    public void set(long integer) {
        add(integer);
    }

    @Override
    public void set(boolean value) {
        add(value ? 1L : 0L);
    }

    @Override
    public void multi(int count) {
        if (count > 0) {
            open.push(new OpenList(new ArrayList<>(count), count));
        } else {
            add(count == 0 ? List.of() : null);
        }
    }

    private void add(@Nullable Object content) {
        var list = open.peek();
        if (list == null) {
            output = new Reply(content);
            return;
        }
        list.items.add(new Reply(content));
        if (list.items.size() == list.size) {
            add(open.pop().items);
        }
    }
}
