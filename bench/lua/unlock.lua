-- Gives up a hold, and leaves a receipt that makes a resent call harmless. KEYS: lock, receipt. ARGV: token.
local receipt = redis.call('GET', KEYS[2])
if receipt then
  return tonumber(receipt)
end
if redis.call('HEXISTS', KEYS[1], ARGV[1]) == 0 then
  return 0
end
if redis.call('HINCRBY', KEYS[1], ARGV[1], -1) == 0 then
  redis.call('DEL', KEYS[1])
  redis.call('PUBLISH', 'unlocked', 0)
end
redis.call('SET', KEYS[2], 1, 'PX', 60000)
return 1
