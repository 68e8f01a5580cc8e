package cachewall.shop.rig;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Deque;
import java.util.concurrent.ConcurrentLinkedDeque;

/** Owns the processes of a run, and stops them when it is closed or the JVM ends. */
public final class Rig implements AutoCloseable {
    private final Deque<Child> children = new ConcurrentLinkedDeque<>();

    public Rig() {
        Runtime.getRuntime().addShutdownHook(new Thread(this::close));
    }

    static Path newFolder() throws IOException {
        return Files.createTempDirectory("cachewall-shop");
    }

    Child start(Path folder, ProcessBuilder command, String stopSignal) throws IOException {
        var child = new Child(folder, command, stopSignal);
        children.push(child);
        return child;
    }

    @Override
    public synchronized void close() {
        while (!children.isEmpty()) {
            try {
                children.pop().stop();
            } catch (IOException | InterruptedException error) {
                System.err.println("Could not clean up after a server: " + error);
            }
        }
    }
}
