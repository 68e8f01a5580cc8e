package cachewall.shop.bench;

import cachewall.Codec;
import cachewall.shop.Shop;
import cachewall.shop.ShopApplication;
import cachewall.shop.ShopController;
import cachewall.shop.ShopTable;
import cachewall.shop.Shops;
import cachewall.shop.rig.Postgres;
import cachewall.shop.rig.Redis;
import cachewall.shop.rig.Rig;
import cachewall.shop.rig.Site;
import com.zaxxer.hikari.HikariDataSource;
import java.io.IOException;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;
import org.redisson.spring.cache.CacheConfig;
import org.redisson.spring.cache.RedissonSpringCacheManager;
import org.springframework.beans.factory.annotation.Value;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.cache.CacheManager;
import org.springframework.cache.annotation.EnableCaching;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Import;
import org.springframework.core.env.MapPropertySource;
import org.springframework.data.redis.cache.RedisCacheConfiguration;
import org.springframework.data.redis.serializer.RedisSerializationContext.SerializationPair;
import org.springframework.data.redis.serializer.RedisSerializer;

/** Two instances of the shop on one kind of cache, with a Redis and a replica of their own. */
record Contender(String name, Redis redis, List<ConfigurableApplicationContext> instances, List<Site> sites)
        implements AutoCloseable {
    static final Codec<Shop> JSON = Codec.json(Shop.class);
    static final int POOL = 50;

    static Contender start(String name, Class<?> application, Rig rig, Postgres postgres) throws IOException {
        var redis = Redis.primary(rig);
        redis.addReplica(rig);
        var settings = new HashMap<String, Object>(Map.of(
                "cachewall.enabled",
                application == ShopApplication.class,
                "spring.datasource.hikari.maximum-pool-size",
                POOL,
                "server.address",
                "127.0.0.1",
                "server.port",
                0));
        settings.putAll(postgres.settings());
        settings.putAll(redis.settings());
        var instances = Stream.generate(() -> new SpringApplicationBuilder(application)
                        .initializers(context -> context.getEnvironment()
                                .getPropertySources()
                                .addFirst(new MapPropertySource("bench", settings)))
                        .run("--logging.level.root=warn", "--spring.main.banner-mode=off"))
                .limit(2)
                .toList();
        var sites = instances.stream()
                .map(instance ->
                        new Site(instance.getEnvironment().getRequiredProperty("local.server.port", Integer.class)));
        return new Contender(name, redis, instances, sites.toList());
    }

    Site site(int caller) {
        return sites.get(caller % sites.size());
    }

    <T> List<T> beans(Class<T> type) {
        return instances.stream().map(instance -> instance.getBean(type)).toList();
    }

    /** Returns when each pool has just so many connections, all open. */
    void resizePools(int size) throws SQLException {
        for (var pool : beans(HikariDataSource.class)) {
            pool.setMaximumPoolSize(size);
            pool.setMinimumIdle(size);
            if (pool.getHikariPoolMXBean() != null && pool.getHikariPoolMXBean().getTotalConnections() > size) {
                pool.getHikariPoolMXBean().softEvictConnections();
            }
            var all = new ArrayList<Connection>();
            while (all.size() < size) {
                all.add(pool.getConnection());
            }
            for (var connection : all) {
                connection.close();
            }
        }
    }

    @Override
    public void close() {
        instances.forEach(ConfigurableApplicationContext::close);
    }

    /** The part of the shop that needs only Spring's annotations. */
    @EnableAutoConfiguration
    @EnableCaching
    @Import({ShopTable.class, Shops.class, ShopController.class})
    static class Portable {}

    static class OnSpring extends Portable {
        /** The same JSON as cachewall's, in place of Java's slow serialization. */
        @Bean
        RedisCacheConfiguration json(@Value("${spring.cache.redis.time-to-live}") Duration timeToLive) {
            var json = new RedisSerializer<Shop>() {
                @Override
                public byte[] serialize(Shop shop) {
                    return JSON.encode(shop);
                }

                @Override
                public Shop deserialize(byte[] bytes) {
                    return JSON.decode(bytes);
                }
            };
            return RedisCacheConfiguration.defaultCacheConfig()
                    .entryTtl(timeToLive)
                    .serializeValuesWith(SerializationPair.fromSerializer(json));
        }
    }

    static class OnRedisson extends Portable {
        @Bean(destroyMethod = "shutdown")
        RedissonClient redisson(@Value("${spring.data.redis.port}") int port) {
            var config = new Config();
            config.useSingleServer().setAddress("redis://127.0.0.1:" + port);
            return Redisson.create(config);
        }

        @Bean
        CacheManager cacheManager(
                RedissonClient redisson, @Value("${spring.cache.redis.time-to-live}") Duration timeToLive) {
            return new RedissonSpringCacheManager(
                    redisson, new HashMap<>(Map.of("shops", new CacheConfig(timeToLive.toMillis(), 0))));
        }
    }
}
