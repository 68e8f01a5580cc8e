package cachewall.shop.rig;

import cachewall.shop.ShopApplication;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** The shop in a process of its own. */
public record Instance(Child process) {
    /** It returns before the shop is up, so that several can start at once. */
    public static Instance start(Rig rig, List<Map<String, String>> settings) throws IOException {
        var folder = Rig.newFolder();
        var classPath = Stream.of(System.getProperty("java.class.path").split(":", -1))
                .map(entry -> Path.of(entry).toAbsolutePath().toString())
                .collect(Collectors.joining(":"));
        var command = new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-XX:+UseSerialGC",
                "--enable-native-access=ALL-UNNAMED",
                "-Djava.io.tmpdir=" + folder,
                "-cp",
                classPath,
                ShopApplication.class.getName(),
                "--server.address=127.0.0.1",
                "--server.port=0");
        var lines = settings.stream()
                .flatMap(some -> some.entrySet().stream())
                .map(setting -> setting.getKey() + "=" + setting.getValue());
        Files.write(folder.resolve("application.properties"), lines.toList());
        return new Instance(rig.start(folder, command, "KILL"));
    }

    public Site awaitSite() throws IOException {
        return new Site(Integer.parseInt(
                process.awaitLog("Tomcat started on port (\\d+) ").group(1)));
    }
}
