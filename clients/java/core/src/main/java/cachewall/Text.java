package cachewall;

import java.time.Duration;
import java.util.HexFormat;
import java.util.concurrent.ThreadLocalRandom;
import tools.jackson.core.io.JsonStringEncoder;

/** Words for messages and commands. */
final class Text {
    private static final int LONGEST_QUOTE = 200;

    private Text() {}

    /** Keeps a user's text on one line of a log. */
    static String quote(String text) {
        var start = text.length() > LONGEST_QUOTE ? text.substring(0, LONGEST_QUOTE) + "..." : text;
        var quoted = new StringBuilder("\"");
        JsonStringEncoder.getInstance().quoteAsString(start, quoted);
        return quoted.append('"').toString();
    }

    static String random() {
        var random = ThreadLocalRandom.current();
        return HexFormat.of().toHexDigits(random.nextLong()) + HexFormat.of().toHexDigits(random.nextInt());
    }

    static void require(boolean isMet, String rule) {
        if (!isMet) {
            throw new IllegalArgumentException(rule);
        }
    }

    static int requirePositive(int count, String name) {
        require(count > 0, name + " must be at least 1");
        return count;
    }

    static Duration requireMillis(Duration time, long least, String name) {
        require(time.compareTo(Duration.ofMillis(least)) >= 0, name + " must be at least " + least + " ms");
        return time;
    }
}
