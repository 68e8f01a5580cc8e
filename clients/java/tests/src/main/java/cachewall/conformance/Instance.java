package cachewall.conformance;

import cachewall.Cachewall;
import cachewall.Codec;
import cachewall.IdFilter;
import cachewall.IdSource;
import cachewall.Row;
import cachewall.RowCache;
import cachewall.spring.CachewallAutoConfiguration;
import io.lettuce.core.ClientOptions;
import io.lettuce.core.SslOptions;
import io.lettuce.core.cluster.ClusterClientOptions;
import io.lettuce.core.resource.ClientResources;
import java.io.File;
import java.time.Duration;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.core.env.MapPropertySource;
import org.springframework.data.redis.connection.RedisClusterConfiguration;
import org.springframework.data.redis.connection.RedisConfiguration;
import org.springframework.data.redis.connection.RedisNode;
import org.springframework.data.redis.connection.RedisSentinelConfiguration;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceClientConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.transaction.TransactionDefinition;
import org.springframework.transaction.support.AbstractPlatformTransactionManager;
import org.springframework.transaction.support.DefaultTransactionStatus;
import org.springframework.transaction.support.TransactionTemplate;
import org.springframework.util.Assert;
import tools.jackson.databind.JsonNode;

/** One application: a Spring context with the starter, and a Redis client of its own. */
final class Instance {
    private static final ClientResources RESOURCES = ClientResources.create();
    private static final Codec<JsonNode> CODEC = new Codec<>() {
        private final Codec<JsonNode> json = Codec.json(JsonNode.class);

        @Override
        public byte[] encode(JsonNode value) {
            return json.encode(value);
        }

        @Override
        public JsonNode decode(byte[] bytes) {
            var value = json.decode(bytes);
            Assert.isTrue(!"poison".equals(value.stringValue(null)), "poison");
            return value;
        }
    };

    private final Adapter adapter;
    private final AnnotationConfigApplicationContext context = new AnnotationConfigApplicationContext();
    private final Cachewall cachewall;
    private final RowCache<String, JsonNode> rows;
    private volatile IdFilter filter;

    Instance(Adapter adapter, JsonNode redis, JsonNode options) {
        this.adapter = adapter;
        var properties = new HashMap<String, Object>();
        Map.of(
                        "wait_ms",
                        "max-wait",
                        "settle_ms",
                        "settle",
                        "timeout_ms",
                        "timeout",
                        "outage_loads",
                        "outage-loads",
                        "max_refreshes",
                        "max-refreshes",
                        "max_kept_purges",
                        "max-kept-purges")
                .forEach((option, property) ->
                        with(options, option, value -> properties.put("cachewall." + property, value.asString())));
        context.getEnvironment().getPropertySources().addFirst(new MapPropertySource("suite", properties));
        context.registerBean(LettuceConnectionFactory.class, () -> connectionFactory(redis));
        context.registerBean(NoDatabase.class, NoDatabase::new);
        context.register(CachewallAutoConfiguration.class);
        context.refresh();
        cachewall = context.getBean(Cachewall.class);
        var cache = cachewall.cache("");
        with(options, "group", value -> cache.group(value.asString()));
        with(options, "max_loads", value -> cache.maxLoads(value.asInt()));
        with(options, "fresh_ms", value -> cache.fresh(millis(value)));
        with(options, "stale_ms", value -> cache.stale(millis(value)));
        with(options, "local_keys", value -> cache.localEntries(value.asInt()));
        rows = cache.build(CODEC);
    }

    private static LettuceConnectionFactory connectionFactory(JsonNode redis) {
        var node = new RedisNode(redis.get("host").asString(), redis.get("port").asInt());
        RedisConfiguration.WithPassword server = redis.has("cluster")
                ? new RedisClusterConfiguration().clusterNode(node)
                : redis.has("sentinel")
                        ? new RedisSentinelConfiguration()
                                .master(redis.get("sentinel").asString())
                                .sentinel(node)
                        : new RedisStandaloneConfiguration(node.getHost(), node.getPort());
        with(redis, "username", value -> server.setUsername(value.asString()));
        with(redis, "password", value -> server.setPassword(value.asString()));
        var client =
                LettuceClientConfiguration.builder().clientResources(RESOURCES).shutdownQuietPeriod(Duration.ZERO);
        with(redis, "tls_ca", value -> {
            var options = redis.has("cluster") ? ClusterClientOptions.builder() : ClientOptions.builder();
            client.clientOptions(options.sslOptions(SslOptions.builder()
                                    .trustManager(new File(value.asString()))
                                    .build())
                            .build())
                    .useSsl();
        });
        return new LettuceConnectionFactory((RedisConfiguration) server, client.build());
    }

    void close() {
        context.close();
    }

    Object perform(JsonNode call) throws InterruptedException {
        var key = call.path("key").asString();
        var isSoft = call.path("soft").asBoolean();
        switch (call.get("op").asString()) {
            case "get" -> {
                var cache = call.has("item")
                        ? rows.filteredBy(filter, _ -> call.get("item").asString())
                        : rows;
                return cache.getTagged(key, _ -> load(call, List.of(key)).get(key));
            }
            case "get_many" -> {
                return rows.getManyTagged(List.of(texts(call.get("keys"))), keys -> load(call, keys));
            }
            case "refresh" ->
                rows.refreshTagged(key, _ -> load(call, List.of(key)).get(key));
            case "put" -> rows.putRow(key, row(call));
            case "purge" -> (isSoft ? (Consumer<String>) rows::purgeSoft : (Consumer<String>) rows::purge).accept(key);
            case "purge_tags" ->
                (isSoft ? (Consumer<String[]>) cachewall::purgeTagsSoft : (Consumer<String[]>) cachewall::purgeTags)
                        .accept(texts(call.get("tags")));
            case "clear" -> rows.clear(call.get("prefix").asString(), false);
            case "filter" ->
                filter = cachewall.idFilter(
                        call.get("name").asString(), call.get("capacity").asLong(), ids(call));
            case "filter_add" -> filter.add(call.get("item").asString());
            case "lock" -> lock(call);
            case "rate" -> {
                var decision = cachewall
                        .rateLimit(call.get("limit").asInt(), millis(call.get("period_ms")))
                        .take(key);
                return Map.of(
                        "allowed",
                        decision.isAllowed(),
                        "remaining",
                        decision.remaining(),
                        "retry_after_ms",
                        decision.retryAfter().toMillis());
            }
            case "dropped_purges" -> {
                return cachewall.status().droppedPurges();
            }
            case "transaction" -> transaction(call);
            default -> throw new IllegalArgumentException("unknown op");
        }
        return null;
    }

    private Map<String, Row<JsonNode>> load(JsonNode call, List<String> keys) throws InterruptedException {
        var found = adapter.ask(call, "load", Map.of("keys", keys)).path("rows");
        return keys.stream().collect(Collectors.toMap(key -> key, key -> row(found.path(key))));
    }

    private IdSource ids(JsonNode call) {
        return new IdSource() {
            @Override
            public Page idsAfter(String mark) throws InterruptedException {
                var page = adapter.ask(call, "ids", Collections.singletonMap("after", mark));
                return new Page(
                        List.of(texts(page.path("ids"))), page.path("mark").asString(""));
            }

            @Override
            public void awaitOpenInserts() throws InterruptedException {
                adapter.ask(call, "open_inserts", Map.of());
            }
        };
    }

    private void lock(JsonNode call) throws InterruptedException {
        var request = cachewall.lock(texts(call.get("keys")));
        if (call.path("mode").asString().equals("read")) {
            request.read();
        }
        with(call, "permits", value -> request.permits(value.asInt()));
        with(call, "ttl_ms", value -> request.ttl(millis(value)));
        with(call, "wait_ms", value -> request.maxWait(millis(value)));
        try (var lock = request.acquire()) {
            var _ = lock.whenLost().thenRun(() -> adapter.say(Map.of("event", "lost", "id", call.get("id"))));
            adapter.ask(call, "held", Map.of("fence", lock.fence(), "token", lock.token()));
        }
    }

    private void transaction(JsonNode call) {
        var template = new TransactionTemplate(context.getBean(NoDatabase.class));
        template.setReadOnly(call.path("read_only").asBoolean());
        template.executeWithoutResult(_ -> {
            try {
                adapter.ask(call, "inside", Map.of());
            } catch (InterruptedException _) {
                throw new CancellationException();
            }
        });
    }

    private static Row<JsonNode> row(JsonNode row) {
        return Row.of(row.hasNonNull("value") ? row.get("value") : null, texts(row.path("tags")));
    }

    private static String[] texts(JsonNode list) {
        return list.valueStream().map(JsonNode::asString).toArray(String[]::new);
    }

    private static Duration millis(JsonNode value) {
        return Duration.ofMillis(value.asLong());
    }

    private static void with(JsonNode fields, String name, Consumer<JsonNode> use) {
        if (fields.hasNonNull(name)) {
            use.accept(fields.get(name));
        }
    }

    /** The suite plays the database, so a transaction is only Spring's bookkeeping. */
    private static final class NoDatabase extends AbstractPlatformTransactionManager {
        @Override
        protected Object doGetTransaction() {
            return new Object();
        }

        @Override
        protected void doBegin(Object transaction, TransactionDefinition definition) {}

        @Override
        protected void doCommit(DefaultTransactionStatus status) {}

        @Override
        protected void doRollback(DefaultTransactionStatus status) {}
    }
}
