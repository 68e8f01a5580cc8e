package cachewall.shop.rig;

import java.util.List;

/** What {@code run} starts. */
final class Demo {
    private Demo() {}

    static void main() throws Exception {
        try (var rig = new Rig()) {
            System.out.println(
                    "Starting PostgreSQL, which is installed first if it is missing, then Redis and the shop.");
            var postgres = new Postgres(rig);
            var redis = Redis.primary(rig);
            var shop = Instance.start(rig, List.of(postgres.settings(), redis.settings()));
            System.out.printf("""

                    The shop is up. In another terminal:

                      curl %1$s/shops/1
                      curl '%1$s/shops?page=0'
                      curl -X PUT '%1$s/shops/1?price=120'
                      curl %1$s/shops/1/price
                      curl -X POST '%1$s/shops?name=Bakery&price=30'
                      curl -X PUT %1$s/sales/1/orders/42
                      curl %1$s/actuator/health
                      redis-cli -p %2$d INFO cachewall

                    Ctrl-C stops it all, and removes the data.
                    """, shop.awaitSite().url(), redis.port());
            shop.process().awaitEnd();
        }
    }
}
