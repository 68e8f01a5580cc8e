package cachewall;

import cachewall.CachewallException.RateExceeded;
import cachewall.net.Command;
import cachewall.net.Router;
import java.time.Duration;

/** A rule that each key has its own allowance under. {@link #burst} and {@link #ban} give a changed copy. */
public final class RateLimit {
    public record Decision(boolean isAllowed, long remaining, Duration retryAfter) {}

    private final Router router;
    private final int limit;
    private final Duration period;
    private final int burst;
    private final Duration ban;

    RateLimit(Router router, int limit, Duration period, int burst, Duration ban) {
        this.router = router;
        this.limit = Text.requirePositive(limit, "a rate limit");
        this.period = Text.requireMillis(period, 1, "a rate limit's period");
        this.burst = Text.requirePositive(burst, "a burst");
        this.ban = Text.requireMillis(ban, 0, "a ban");
    }

    /** How many may pass at once. By default, a whole period's. */
    public RateLimit burst(int count) {
        return new RateLimit(router, limit, period, count, ban);
    }

    /** After a refusal, refuses everything for this long. */
    public RateLimit ban(Duration time) {
        return new RateLimit(router, limit, period, burst, time);
    }

    /**
     * Takes the cost if it is there.
     *
     * @throws RedisDown also if only the reply was lost, since a second try might be charged twice
     */
    public Decision take(String key, int cost) {
        var take = Command.of("RATE.TAKE", key).add(limit, period, "BURST", burst, "COST", cost);
        var reply = router.call(take.addIf(ban.isPositive(), "BAN", ban).neverRepeated());
        return new Decision(
                reply.get(0).integer() == 1,
                reply.get(1).integer(),
                Duration.ofMillis(reply.get(2).integer()));
    }

    public Decision take(String key) {
        return take(key, 1);
    }

    /**
     * Takes the cost.
     *
     * @throws RateExceeded unless the cost could be taken
     */
    public void require(String key, int cost) {
        var decision = take(key, cost);
        if (!decision.isAllowed) {
            throw new RateExceeded(key, decision.retryAfter);
        }
    }
}
