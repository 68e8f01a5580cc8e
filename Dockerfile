# The official Redis 8 image with cachewall loaded:
#   docker build -t cachewall . && docker run -p 127.0.0.1:6379:6379 cachewall

# An older glibc than the Redis image's, so that the module loads there.
FROM rust:1-bookworm AS build
RUN apt-get update && apt-get install -y --no-install-recommends libclang-dev
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM redis:8
# The image loads this folder in the order of the names, and cachewall must come after RedisBloom. That keeps
# BF.* and CF.*, so cachewall's filters are CW.BF.* and CW.CF.* here.
COPY --from=build /src/target/release/libcachewall.so /usr/local/lib/redis/modules/zz-cachewall.so
