package cachewall.shop.bench;

import cachewall.shop.rig.Redis;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;

/** Compares how often threads can repeat a call, and what each costs the Redis primary. */
final class Speed {
    private static final Duration TURN = Duration.ofMillis(500);
    private static final int MAX_WARM_UP_ROUNDS = 10;
    private static final int ROUNDS = 5;

    interface Call {
        void make(int thread, int count) throws Exception;
    }

    record Side(String name, Redis redis, Call call) {}

    private record Result(double perSecond, double redisMicros) {}

    private final Table table = new Table(
            "work", "on", "a second", "slowest to fastest round", "primary's CPU, µs each", "cachewall's speed ÷ this");

    /** The last side is cachewall's. */
    void compare(String name, int threads, List<Side> sides) throws Exception {
        var label = warmUp(threads, sides) ? name : name + " (JIT still busy)";
        var results = Rounds.alternate(ROUNDS, sides, side -> measure(side, threads));
        var ours = Table.median(results.getLast(), Result::perSecond);
        for (var i = 0; i < sides.size(); i++) {
            var rounds = results.get(i);
            var speed = Table.median(rounds, Result::perSecond);
            var spread = rounds.stream().mapToDouble(Result::perSecond).summaryStatistics();
            table.row("%s | %s | %,.0f | %,.0f to %,.0f | %.1f | %.2f"
                    .formatted(
                            i == 0 ? label : "",
                            sides.get(i).name,
                            speed,
                            spread.getMin(),
                            spread.getMax(),
                            Table.median(rounds, Result::redisMicros),
                            ours / speed));
        }
    }

    /** Plays rounds until the JIT works for under a tenth of one, and says whether it got there. */
    private static boolean warmUp(int threads, List<Side> sides) throws Exception {
        var jit = ManagementFactory.getCompilationMXBean();
        for (var round = 0; round < MAX_WARM_UP_ROUNDS; round++) {
            var before = jit.getTotalCompilationTime();
            Rounds.alternate(1, sides, side -> measure(side, threads));
            if (round > 0 && jit.getTotalCompilationTime() - before < TURN.toMillis() * sides.size() / 10) {
                return true;
            }
        }
        return false;
    }

    private static Result measure(Side side, int threads) throws Exception {
        var cpuBefore = side.redis.cpuSeconds();
        var began = System.nanoTime();
        var loops = IntStream.range(0, threads).<Callable<Integer>>mapToObj(thread -> () -> {
            var count = 0;
            do {
                side.call.make(thread, count++);
            } while (System.nanoTime() - began < TURN.toNanos());
            return count;
        });
        var calls = 0L;
        try (var pool = Executors.newFixedThreadPool(threads)) {
            for (var loop : pool.invokeAll(loops.toList())) {
                calls += loop.get();
            }
        }
        var seconds = (System.nanoTime() - began) / 1e9;
        return new Result(calls / seconds, (side.redis.cpuSeconds() - cpuBefore) * 1e6 / calls);
    }
}
