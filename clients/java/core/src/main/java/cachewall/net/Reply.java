package cachewall.net;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import cachewall.CachewallException;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * What came of a command: nil, bytes, an integer, a list of replies (a map is a flat one), or a failure, which each
 * accessor throws.
 *
 * @param wasRepeated the command may have run twice, and this is the second reply
 */
public record Reply(@Nullable Object content, boolean wasRepeated) {
    public static final Reply NIL = new Reply(null);

    Reply(@Nullable Object content) {
        this(content, false);
    }

    public @Nullable CachewallException failure() {
        return content instanceof CachewallException failure ? failure : null;
    }

    public boolean isDown() {
        return content instanceof CachewallException.RedisDown;
    }

    public boolean isRefused(String code) {
        return content instanceof CachewallException.RedisRefused refused
                && refused.reply().startsWith(code);
    }

    public void check() {
        if (content instanceof CachewallException failure) {
            // It was made on Lettuce's thread, whose stack says nothing of the caller.
            failure.fillInStackTrace();
            throw failure;
        }
    }

    private Object checked() {
        check();
        return requireNonNull(content, "Redis answered nil");
    }

    public boolean isNil() {
        check();
        return content == null;
    }

    public long integer() {
        return (Long) checked();
    }

    public byte[] bytes() {
        return (byte[]) checked();
    }

    public String text() {
        return new String(bytes(), UTF_8);
    }

    @SuppressWarnings("unchecked")
    public List<Reply> list() {
        return (List<Reply>) checked();
    }

    public Reply get(int index) {
        return list().get(index);
    }

    /** A map's value, or nil. */
    public Reply field(String name) {
        for (int index = 0; index < list().size(); index += 2) {
            if (get(index).text().equals(name)) {
                return get(index + 1);
            }
        }
        return NIL;
    }
}
