package cachewall.shop.bench;

import cachewall.shop.ShopApplication;
import cachewall.shop.rig.Postgres;
import cachewall.shop.rig.Rig;
import java.util.Collections;
import java.util.List;
import org.springframework.boot.SpringBootVersion;

/** What {@code bench} starts. */
final class Bench {
    private static final List<String> STORMS = List.of("penetration", "breakdown", "avalanche", "races");
    private static final List<String> ROWS =
            List.of("penetration", "breakdown", "avalanche", "races", "http", "bean", "typed", "page", "locks");

    private Bench() {}

    static void main(String[] args) throws Exception {
        var rows = args.length == 0 ? ROWS : List.of(args);
        if (!ROWS.containsAll(rows)) {
            System.err.println("usage: bench [ROW...], where the rows are: " + String.join(" ", ROWS));
            System.exit(2);
        }
        try (var rig = new Rig()) {
            var postgres = new Postgres(rig);
            postgres.meter(Storms.QUERY_TIME);
            try (var spring = Contender.start("Spring", Contender.OnSpring.class, rig, postgres);
                    var redisson = Contender.start("Redisson", Contender.OnRedisson.class, rig, postgres);
                    var ours = Contender.start("cachewall", ShopApplication.class, rig, postgres)) {
                System.out.printf(
                        "%nJava %s, Spring Boot %s, %d cores%n",
                        Runtime.version(),
                        SpringBootVersion.getVersion(),
                        Runtime.getRuntime().availableProcessors());
                var contenders = List.of(spring, redisson, ours);
                var storms = new Storms(postgres, contenders);
                var speed = new Speed();
                var reads = new WarmReads(postgres, contenders, speed);
                if (!Collections.disjoint(rows, STORMS)) {
                    storms.warmUp();
                }
                for (var row : ROWS.stream().filter(rows::contains).toList()) {
                    switch (row) {
                        case "penetration" -> storms.penetration();
                        case "breakdown" -> storms.breakdown();
                        case "avalanche" -> storms.avalanche();
                        case "races" -> storms.races();
                        case "http" -> reads.overHttp();
                        case "bean" -> reads.throughTheBean();
                        case "typed" -> reads.typed();
                        case "page" -> reads.pages();
                        case "locks" -> new LockRaces(redisson, ours, speed).run();
                        default -> throw new IllegalStateException(row);
                    }
                }
            }
        }
    }
}
