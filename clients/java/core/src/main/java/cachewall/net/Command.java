package cachewall.net;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.protocol.CommandArgs;
import io.lettuce.core.protocol.ProtocolKeyword;
import java.time.Duration;
import java.util.Collection;
import java.util.List;
import java.util.stream.Stream;

/** A command, and the key that picks its node. */
public final class Command {
    final ProtocolKeyword name;
    final CommandArgs<byte[], byte[]> arguments = new CommandArgs<>(ByteArrayCodec.INSTANCE);
    byte[] key = {};
    boolean isRepeatable = true;
    boolean isSentWhenDown;

    private Command(String name) {
        this.name = new Name(name);
    }

    public static Command keyless(String name) {
        return new Command(name);
    }

    public static Command of(String name, String key) {
        return of(name, key.getBytes(UTF_8));
    }

    public static Command of(String name, byte[] key) {
        return keyless(name).addKey(key);
    }

    public static Command script(String source, String key) {
        return keyless("EVAL").add(source, 1).addKey(key.getBytes(UTF_8));
    }

    /** Encodes fixed words once. */
    public static List<byte[]> words(String line) {
        return Stream.of(line.split(" ")).map(word -> word.getBytes(UTF_8)).toList();
    }

    private Command addKey(byte[] key) {
        this.key = key;
        arguments.addKey(key);
        return this;
    }

    /** Takes bytes, text, numbers, durations (as milliseconds) and collections of those. */
    public Command add(Object... words) {
        for (var word : words) {
            switch (word) {
                case byte[] bytes -> arguments.add(bytes);
                case Duration time -> arguments.add(time.toMillis());
                case Collection<?> more -> add(more.toArray());
                default -> arguments.add(word.toString().getBytes(UTF_8));
            }
        }
        return this;
    }

    public Command addIf(boolean isWanted, Object... words) {
        return isWanted ? add(words) : this;
    }

    /** For a command that would count twice if it were sent again after a lost reply. */
    public Command neverRepeated() {
        isRepeatable = false;
        return this;
    }

    /** For a command that is worth its time-out even if the node was silent a moment ago. */
    public Command evenIfDown() {
        isSentWhenDown = true;
        return this;
    }

    private record Name(String text) implements ProtocolKeyword {
        @Override
        public byte[] getBytes() {
            return text.getBytes(UTF_8);
        }

        @Override
        public String toString() {
            return text;
        }
    }
}
