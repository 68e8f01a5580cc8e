package cachewall.shop.rig;

import static java.nio.charset.StandardCharsets.UTF_8;

import cachewall.Codec;
import cachewall.shop.Shop;
import java.io.IOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpHeaders;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.List;

/** One instance of the shop, over HTTP. */
public record Site(int port) {
    private static final HttpClient HTTP =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private static final Codec<Shop> SHOP = Codec.json(Shop.class);
    private static final Codec<Shop[]> SHOPS = Codec.json(Shop[].class);

    public record Answer(int status, HttpHeaders headers, String body) {
        public Shop shop() {
            return SHOP.decode(success());
        }

        public List<Shop> shops() {
            return List.of(SHOPS.decode(success()));
        }

        private byte[] success() {
            if (status / 100 != 2) {
                throw new IllegalStateException("The shop answered " + status + ": " + body);
            }
            return body.getBytes(UTF_8);
        }
    }

    public String url() {
        return "http://127.0.0.1:" + port;
    }

    public Answer get(String path) throws IOException, InterruptedException {
        return send("GET", path);
    }

    public Answer setPrice(long shop, int price) throws IOException, InterruptedException {
        return send("PUT", "/shops/" + shop + "?price=" + price);
    }

    public Answer order(long sale, long buyer) throws IOException, InterruptedException {
        return send("PUT", "/sales/" + sale + "/orders/" + buyer);
    }

    public Answer send(String method, String path) throws IOException, InterruptedException {
        var request = HttpRequest.newBuilder(URI.create(url() + path))
                .method(method, HttpRequest.BodyPublishers.noBody())
                .timeout(Duration.ofMinutes(1));
        var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
        return new Answer(response.statusCode(), response.headers(), response.body());
    }
}
