-- A cache read in the style of rockscache. KEYS: entry. ARGV: now, end of a new lease, owner.
local value = redis.call('HGET', KEYS[1], 'value')
local lease_end = redis.call('HGET', KEYS[1], 'lease-end')
if not (value or lease_end) or (lease_end and tonumber(lease_end) < tonumber(ARGV[1])) then
  redis.call('HSET', KEYS[1], 'lease-end', ARGV[2])
  redis.call('HSET', KEYS[1], 'owner', ARGV[3])
  return { value, 'load' }
end
return { value, lease_end }
