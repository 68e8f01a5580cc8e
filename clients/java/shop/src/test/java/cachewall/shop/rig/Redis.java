package cachewall.shop.rig;

import static java.util.Objects.requireNonNull;

import io.lettuce.core.RedisClient;
import io.lettuce.core.RedisURI;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.api.sync.RedisCommands;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.function.Function;

/** A Redis with the module, or a Sentinel. */
public record Redis(Child process, int port) {
    public static final RedisClient CLIENT = RedisClient.create();

    public static Redis primary(Rig rig) throws IOException {
        return server(rig, "", "Ready to accept connections");
    }

    public Redis addReplica(Rig rig) throws IOException {
        return server(rig, "replicaof 127.0.0.1 " + port, "sync: Finished with success");
    }

    /** It knows this primary as "shop". */
    public Redis addSentinel(Rig rig) throws IOException {
        var config = """
                sentinel monitor shop 127.0.0.1 %d 1
                sentinel down-after-milliseconds shop 600000
                """.formatted(port);
        return start(rig, config, "\\+slave ", "--sentinel");
    }

    private static Redis server(Rig rig, String more, String readyLine) throws IOException {
        var config = """
                loadmodule "%s"
                save ""
                repl-diskless-sync-delay 0
                """.formatted(Path.of(variable("CACHEWALL_MODULE")).toAbsolutePath());
        return start(rig, config + more, readyLine);
    }

    private static Redis start(Rig rig, String config, String readyLine, String... flags) throws IOException {
        var command = new ProcessBuilder(variable("CACHEWALL_SERVER"), "redis.conf");
        command.command().addAll(List.of(flags));
        var port = Child.freePort();
        var folder = Rig.newFolder();
        Files.writeString(folder.resolve("redis.conf"), "bind 127.0.0.1\nport " + port + "\n" + config);
        var process = rig.start(folder, command, "KILL");
        process.awaitLog(readyLine);
        return new Redis(process, port);
    }

    private static String variable(String name) {
        return requireNonNull(System.getenv(name), name + " is not set: see README.md");
    }

    public RedisURI uri() {
        return RedisURI.create("127.0.0.1", port);
    }

    public Map<String, String> settings() {
        return Map.of("spring.data.redis.host", "127.0.0.1", "spring.data.redis.port", Integer.toString(port));
    }

    public <T> T call(Function<RedisCommands<String, String>, T> commands) {
        try (var connection = CLIENT.connect(uri())) {
            return commands.apply(connection.sync());
        }
    }

    public double cpuSeconds() {
        var lines = call(redis -> redis.info("cpu")).lines().filter(line -> line.matches("used_cpu_(sys|user):.*"));
        return lines.mapToDouble(line -> Double.parseDouble(line.substring(line.indexOf(':') + 1)))
                .sum();
    }

    /** Whether the id filter is built. */
    public boolean trustsFilter() {
        var script = """
                local info = redis.call('CACHE.INFO', KEYS[1]) or {}
                for i = 1, #info, 2 do
                  if info[i] == 'trusted' then return info[i + 1] end
                end
                return 0""";
        return call(redis -> redis.<Boolean>eval(script, ScriptOutputType.BOOLEAN, "shop-ids"));
    }
}
