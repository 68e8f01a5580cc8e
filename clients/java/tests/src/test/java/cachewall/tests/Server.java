package cachewall.tests;

import io.lettuce.core.RedisClient;
import io.lettuce.core.ScriptOutputType;
import io.lettuce.core.api.StatefulRedisConnection;
import io.lettuce.core.api.sync.RedisCommands;
import io.lettuce.core.resource.ClientResources;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.ServerSocket;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Pattern;
import org.awaitility.Awaitility;

/** A Redis of one test's own. */
final class Server implements AutoCloseable {
    private static final ClientResources RESOURCES = ClientResources.create();

    final int port;
    private final Process process;
    private final StatefulRedisConnection<String, String> connection;
    private final RedisCommands<String, String> commands;

    Server(boolean hasModule) {
        try (var free = new ServerSocket(0)) {
            port = free.getLocalPort();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        var command = new ArrayList<>(
                List.of(System.getenv("CACHEWALL_SERVER"), "--port", "" + port, "--bind", "127.0.0.1", "--save", ""));
        if (hasModule) {
            command.addAll(List.of("--loadmodule", System.getenv("CACHEWALL_MODULE"), "backoff-ms", "60000"));
        }
        try {
            process =
                    new ProcessBuilder(command).redirectOutput(Redirect.DISCARD).start();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        var client = RedisClient.create(RESOURCES, "redis://127.0.0.1:" + port);
        connection = Awaitility.await()
                .ignoreExceptions()
                .pollInterval(Duration.ofMillis(10))
                .atMost(Fixture.PATIENCE)
                .until(() -> client.connect(), _ -> true);
        commands = connection.sync();
    }

    RedisCommands<String, String> commands() {
        return commands;
    }

    /** {@code CACHE.GET}'s. */
    String status(String key) {
        return commands.eval("return redis.call('CACHE.GET', KEYS[1])[1]", ScriptOutputType.STATUS, key);
    }

    long info(String key, String field) {
        var script =
                "local info = redis.call('CACHE.INFO', KEYS[1]) or {} for i = 1, #info, 2 do if info[i] == ARGV[1] then return info[i + 1] end end return 0";
        return commands.<Long>eval(script, ScriptOutputType.INTEGER, new String[] {key}, field);
    }

    void markStale(String key) {
        commands.eval("return redis.call('CACHE.MARKSTALE', KEYS[1])", ScriptOutputType.INTEGER, key);
    }

    /** A figure from a group's line in {@code INFO}. */
    long group(String name, String field) {
        var found =
                Pattern.compile("name=" + name + ",.*?\\b" + field + "=(\\d+)").matcher(commands.info("cachewall"));
        return found.find() ? Long.parseLong(found.group(1)) : 0;
    }

    /** Has the server refuse writes, as a demoted primary does, or take them again. */
    void refuseWrites(boolean isRefusing) {
        commands.configSet("min-replicas-to-write", isRefusing ? "1" : "0");
    }

    @Override
    public void close() {
        connection.close();
        process.destroyForcibly().onExit().join();
    }
}
