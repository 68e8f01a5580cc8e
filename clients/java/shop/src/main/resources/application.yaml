spring:
  threads.virtual.enabled: true
  mvc.problemdetails.enabled: true
  # Above cachewall's cap of 20 loads, so that updates and orders find a connection.
  datasource.hikari.maximum-pool-size: 30
  cache:
    # Else Boot would choose the benchmark's Redisson, as a JCache provider.
    type: redis
    cache-names: shops
    redis.time-to-live: 10m

management:
  # The shop outlives Redis, so that must not make it unhealthy.
  health.redis.enabled: false
  endpoint.health.show-details: always
  endpoints.web.exposure.include: health, metrics
