package cachewall.shop.bench;

import static cachewall.shop.bench.Contender.JSON;
import static java.util.stream.Collectors.toMap;

import cachewall.Loader;
import cachewall.RowCache;
import cachewall.shop.Shop;
import cachewall.shop.Shops;
import cachewall.shop.bench.Speed.Call;
import cachewall.shop.bench.Speed.Side;
import cachewall.shop.rig.Crowd;
import cachewall.shop.rig.Postgres;
import cachewall.shop.rig.Redis;
import cachewall.spring.RowCaches;
import io.lettuce.core.api.sync.RedisCommands;
import io.lettuce.core.codec.ByteArrayCodec;
import io.lettuce.core.codec.RedisCodec;
import io.lettuce.core.codec.StringCodec;
import java.util.List;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.springframework.util.Assert;

/** Reads of shops that are in the cache. */
final class WarmReads {
    private static final int THREADS = 16;
    private static final int SHOPS = 200;

    private record Values(String size, List<Long> ids) {
        Values(String size, long firstId) {
            this(size, LongStream.range(firstId, firstId + SHOPS).boxed().toList());
        }

        long id(int thread, int count) {
            return ids.get((thread * 13 + count) % SHOPS);
        }
    }

    private static final Values SMALL = new Values("100 B", 5001);
    private static final Values LARGE = new Values("10 kB", 6001);

    private final Postgres postgres;
    private final List<Contender> contenders;
    private final Contender ours;
    private final Speed speed;

    WarmReads(Postgres postgres, List<Contender> contenders, Speed speed) {
        this.postgres = postgres;
        this.contenders = contenders;
        this.speed = speed;
        ours = contenders.getLast();
        postgres.sql("update shops set description = repeat(description, 250) where id in (:ids)")
                .param("ids", LARGE.ids)
                .update();
    }

    void overHttp() throws Exception {
        for (var values : List.of(SMALL, LARGE)) {
            compare(
                    "HTTP",
                    values,
                    THREADS,
                    onEach(contender -> (thread, count) -> Assert.state(
                            contender
                                            .site(thread)
                                            .get("/shops/" + values.id(thread, count))
                                            .status()
                                    == 200,
                            "a read failed")));
        }
    }

    void throughTheBean() throws Exception {
        for (var values : List.of(SMALL, LARGE)) {
            compare("@Cacheable", values, THREADS, onEach(contender -> {
                var shops = contender.beans(Shops.class).getFirst();
                return (thread, count) -> check(shops.find(values.id(thread, count)), values.id(thread, count));
            }));
        }
    }

    void typed() throws Exception {
        var shops = typedCache();
        for (var values : List.of(SMALL, LARGE)) {
            besideLettuce(
                    "typed read",
                    "GET",
                    values,
                    THREADS,
                    redis -> (thread, count) -> check(
                            JSON.decode(redis.get("plain:" + values.id(thread, count))), values.id(thread, count)),
                    (thread, count) -> check(shops.get(values.id(thread, count), noLoads()), values.id(thread, count)));
        }
    }

    void pages() throws Exception {
        var shops = typedCache();
        for (var values : List.of(SMALL, LARGE)) {
            besideLettuce(
                    "page of " + SHOPS,
                    "MGET",
                    values,
                    4,
                    redis -> (_, _) -> {
                        var keys = values.ids.stream().map(id -> "plain:" + id).toArray(String[]::new);
                        check(
                                redis.mget(keys).stream()
                                        .map(found -> JSON.decode(found.getValue()))
                                        .toList()
                                        .getLast(),
                                values.ids.getLast());
                    },
                    (_, _) -> check(shops.getMany(values.ids, noLoads()).getLast(), values.ids.getLast()));
        }
    }

    private RowCache<Long, Shop> typedCache() {
        return ours.beans(RowCaches.class).getFirst().get("shops", Shop.class);
    }

    private List<Side> onEach(Function<Contender, Call> call) {
        return contenders.stream()
                .map(contender -> new Side(contender.name(), contender.redis(), call.apply(contender)))
                .toList();
    }

    private void besideLettuce(
            String name,
            String command,
            Values values,
            int threads,
            Function<RedisCommands<String, byte[]>, Call> plain,
            Call typed)
            throws Exception {
        try (var connection = Redis.CLIENT.connect(
                RedisCodec.of(StringCodec.UTF8, ByteArrayCodec.INSTANCE),
                ours.redis().uri())) {
            var rows = postgres.sql("select * from shops where id in (:ids)")
                    .param("ids", values.ids)
                    .query(Shop.class)
                    .list();
            connection.sync().mset(rows.stream().collect(toMap(shop -> "plain:" + shop.id(), JSON::encode)));
            compare(
                    name,
                    values,
                    threads,
                    List.of(
                            new Side("Lettuce's " + command, ours.redis(), plain.apply(connection.sync())),
                            new Side(ours.name(), ours.redis(), typed)));
        }
    }

    private void compare(String name, Values values, int threads, List<Side> sides) throws Exception {
        for (var contender : contenders) {
            var shops = contender.beans(Shops.class).getFirst();
            Crowd.of(SHOPS, n -> shops.find(values.ids.get(n)));
        }
        postgres.resetLoad();
        speed.compare(name + ", " + values.size, threads, sides);
        Assert.state(postgres.load().queries() == 0, "the cache was not warm");
    }

    private static void check(Shop shop, long id) {
        Assert.state(shop.id() == id, "a read gave another shop");
    }

    private static <K, V> Loader<K, V, RuntimeException> noLoads() {
        return ids -> {
            throw new IllegalStateException("not in the cache: " + ids);
        };
    }
}
