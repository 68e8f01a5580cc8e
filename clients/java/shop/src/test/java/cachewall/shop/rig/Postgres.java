package cachewall.shop.rig;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.UUID;
import org.springframework.core.io.ClassPathResource;
import org.springframework.jdbc.core.simple.JdbcClient;
import org.springframework.jdbc.datasource.SingleConnectionDataSource;

/** A PostgreSQL with the shop's tables. */
public final class Postgres {
    /** The reads of shops, as the database saw them. */
    public record Load(int queries, int peak) {}

    private final String password = UUID.randomUUID().toString();
    private final String url;
    private final JdbcClient client;

    public Postgres(Rig rig) throws IOException {
        var port = Child.freePort();
        var command = new ProcessBuilder(Path.of("postgres").toAbsolutePath().toString(), Integer.toString(port));
        command.environment().put("PGPASSWORD", password);
        rig.start(Rig.newFolder(), command, "INT").awaitLog("ready to accept connections");
        url = "jdbc:postgresql://127.0.0.1:" + port + "/postgres";
        client = JdbcClient.create(new SingleConnectionDataSource(url, "shop", password, true));
        runScript("schema.sql");
    }

    private void runScript(String name) throws IOException {
        client.sql(new ClassPathResource(name).getContentAsString(UTF_8)).update();
    }

    public Map<String, String> settings() {
        return Map.of(
                "spring.datasource.url",
                url + "?currentSchema=meter,public",
                "spring.datasource.username",
                "shop",
                "spring.datasource.password",
                password);
    }

    public JdbcClient.StatementSpec sql(String sql) {
        return client.sql(sql);
    }

    /** From now on, each read of shops by the application takes this long and is recorded. */
    public void meter(Duration queryTime) throws IOException {
        runScript("meter.sql");
        setQueryTime(queryTime);
    }

    public void setQueryTime(Duration queryTime) {
        sql("update meter.settings set seconds = ?")
                .param(queryTime.toMillis() / 1000.0)
                .update();
    }

    public void resetLoad() {
        sql("delete from meter.queries").update();
    }

    public Load load() {
        return sql("select * from meter.load").query(Load.class).single();
    }
}
