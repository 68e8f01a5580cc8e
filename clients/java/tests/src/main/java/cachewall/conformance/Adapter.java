package cachewall.conformance;

import static java.nio.charset.StandardCharsets.UTF_8;

import cachewall.CachewallException.LockBusy;
import cachewall.CachewallException.LockLost;
import cachewall.CachewallException.ModuleMissing;
import cachewall.CachewallException.Recursion;
import cachewall.CachewallException.RedisDown;
import cachewall.CachewallException.RedisRefused;
import cachewall.CachewallException.Unavailable;
import cachewall.CachewallException.Unstorable;
import ch.qos.logback.classic.Level;
import ch.qos.logback.classic.Logger;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.LoggerFactory;
import org.springframework.beans.BeanInstantiationException;
import org.springframework.beans.factory.BeanCreationException;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

/** Lets the conformance suite drive the starter. Its protocol is in {@code clients/conformance/adapter.md}. */
public final class Adapter {
    static final JsonMapper JSON = new JsonMapper();

    /** What the suite has a callback throw. */
    static final class Thrown extends RuntimeException {
        Thrown(String message, boolean isOutage) {
            super(message, isOutage ? new TimeoutException() : null);
        }
    }

    private final PrintStream suite = new PrintStream(System.out, true, UTF_8);
    private final Map<String, Instance> instances = new ConcurrentHashMap<>();
    private final Map<Long, Thread> calls = new ConcurrentHashMap<>();
    private final Map<Long, CompletableFuture<JsonNode>> questions = new ConcurrentHashMap<>();
    private final AtomicLong lastQuestion = new AtomicLong();

    void main() {
        System.setOut(System.err);
        ((Logger) LoggerFactory.getLogger(Logger.ROOT_LOGGER_NAME)).setLevel(Level.WARN);
        new BufferedReader(new InputStreamReader(System.in, UTF_8))
                .lines()
                .map(JSON::readTree)
                .forEach(message -> {
                    if (!message.has("answer")) {
                        var thread = Thread.ofVirtual().unstarted(() -> run(message));
                        calls.put(message.get("id").asLong(), thread);
                        thread.start();
                    } else if (questions.remove(message.get("answer").asLong())
                            instanceof CompletableFuture<JsonNode> question) {
                        question.complete(message);
                    }
                });
        Runtime.getRuntime().halt(0);
    }

    void say(Object message) {
        suite.println(JSON.writeValueAsString(message));
    }

    private void run(JsonNode call) {
        var outcome = JSON.createObjectNode().set("id", call.get("id"));
        try {
            outcome.putPOJO("ok", perform(call));
        } catch (Exception error) {
            outcome.put("error", kindOf(error)).put("message", error.getMessage());
            if (kindOf(error).equals("other")) {
                LoggerFactory.getLogger(Adapter.class).error("a call failed", error);
            }
        }
        calls.remove(call.get("id").asLong());
        say(outcome);
    }

    private Object perform(JsonNode call) throws Exception {
        var on = call.path("on").asString();
        switch (call.get("op").asString()) {
            case "features" -> {
                return List.of("local", "cancel", "transactions");
            }
            case "open" -> instances.put(on, new Instance(this, call.get("redis"), call.path("options")));
            case "close" -> instances.get(on).close();
            case "cancel" ->
                Optional.ofNullable(calls.get(call.get("call").asLong())).ifPresent(Thread::interrupt);
            default -> {
                return instances.get(on).perform(call);
            }
        }
        return null;
    }

    private static String kindOf(Exception error) {
        return switch (error) {
            case Thrown _ -> "loader";
            case Unavailable _ -> "unavailable";
            case Unstorable _ -> "codec";
            case Recursion _ -> "recursion";
            case LockBusy _ -> "busy";
            case LockLost _ -> "lost";
            case ModuleMissing _ -> "no_module";
            case RedisDown _, RedisRefused _ -> "redis";
            case CancellationException _, InterruptedException _ -> "cancelled";
            case BeanCreationException _, BeanInstantiationException _
            when error.getCause() instanceof Exception cause -> kindOf(cause);
            default -> "other";
        };
    }

    JsonNode ask(JsonNode call, String kind, Map<String, ?> fields) throws InterruptedException {
        while (true) {
            var number = lastQuestion.incrementAndGet();
            var answered = new CompletableFuture<JsonNode>();
            questions.put(number, answered);
            ObjectNode question = JSON.valueToTree(fields);
            say(question.put("ask", number).put("kind", kind).set("id", call.get("id")));
            JsonNode answer;
            try {
                answer = answered.get();
            } catch (ExecutionException impossible) {
                throw new IllegalStateException(impossible);
            }
            if (answer.has("throw")) {
                throw new Thrown(
                        answer.path("message").asString(),
                        answer.get("throw").asString().equals("outage"));
            }
            if (!answer.has("call")) {
                return answer;
            }
            run(answer.get("call"));
        }
    }
}
