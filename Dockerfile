# The official Redis image with cachewall loaded:
#   docker build -t cachewall . && docker run -p 127.0.0.1:6379:6379 cachewall
ARG REDIS_VERSION=8

# Built on an old glibc, so that the module loads in any Debian-based Redis image.
FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM redis:${REDIS_VERSION}
COPY --from=build /src/target/release/libcachewall.so /usr/local/lib/cachewall/
COPY module.conf /usr/local/share/cachewall/
# The Redis 8 image loads RedisBloom after the modules named here, and it stops if BF.* is taken. Use CW.BF.*
# for cachewall's filters.
CMD ["redis-server", "--loadmodule", "/usr/local/lib/cachewall/libcachewall.so", "short-filter-names", "no"]
