package cachewall.shop.rig;

import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import org.springframework.util.FileSystemUtils;

/** A process in a throwaway folder, which also holds its log. */
public final class Child {
    private final Path folder;
    private final Process process;
    private final String stopSignal;

    Child(Path folder, ProcessBuilder command, String stopSignal) throws IOException {
        this.folder = folder;
        this.stopSignal = stopSignal;
        process = command.directory(folder.toFile())
                .redirectErrorStream(true)
                .redirectOutput(folder.resolve("log").toFile())
                .start();
    }

    static int freePort() throws IOException {
        try (var socket = new ServerSocket(0, 1, InetAddress.getLoopbackAddress())) {
            return socket.getLocalPort();
        }
    }

    public String log() throws IOException {
        return Files.readString(folder.resolve("log"));
    }

    /** Patient enough for PostgreSQL to be installed. */
    public MatchResult awaitLog(String regex) throws IOException {
        var pattern = Pattern.compile(regex);
        await(regex)
                .atMost(Duration.ofMinutes(5))
                .until(() -> !process.isAlive() || pattern.matcher(log()).find());
        var log = log();
        return pattern.matcher(log)
                .results()
                .findFirst()
                .orElseThrow(() -> new IllegalStateException("A server has ended:\n" + log));
    }

    public void signal(String name) throws IOException, InterruptedException {
        if (process.isAlive()) {
            new ProcessBuilder("sh", "-c", "kill -s " + name + " " + process.pid())
                    .start()
                    .waitFor();
        }
    }

    public void awaitEnd() throws InterruptedException {
        process.waitFor();
    }

    void stop() throws IOException, InterruptedException {
        signal(stopSignal);
        awaitEnd();
        FileSystemUtils.deleteRecursively(folder);
    }
}
