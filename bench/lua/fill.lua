-- Stores a value if the caller still has the lease. KEYS: entry. ARGV: value, owner, seconds to live.
if redis.call('HGET', KEYS[1], 'owner') ~= ARGV[2] then
  return 0
end
redis.call('HSET', KEYS[1], 'value', ARGV[1])
redis.call('HDEL', KEYS[1], 'lease-end')
redis.call('HDEL', KEYS[1], 'owner')
return redis.call('EXPIRE', KEYS[1], ARGV[3])
