#!lua flags=no-writes,allow-stale
-- For redis_exporter's -script flag: hands it `INFO cachewall`, which it does not read by itself.
-- The flags above let this run on replicas, in a write pause and when memory is full.
--
-- The exporter gives each figure one label, `key`. That is `series` or `series:group` here,
-- and prometheus.yml turns it into a series and a label.

-- Every other figure only rises, so its name gets `_total`.
local gauges = {
  waiters = true, tags = true, tagged_keys = true, groups = true,
  group_running = true, group_max_loads = true, group_queued = true, group_open = true,
  group_load_p50_ms = true, group_load_p99_ms = true,
}

local figures, seen = {}, {}

local function add(name, suffix, value)
  -- One value that is not a number would fail the whole scrape.
  if tonumber(value) then
    figures[#figures + 1] = 'cachewall_' .. name .. (gauges[name] and '' or '_total') .. suffix
    figures[#figures + 1] = value
  end
end

for name, value in redis.call('INFO', 'cachewall'):gmatch('\ncachewall_([%w_]+):([^\r]*)') do
  -- The name stays percent-encoded, because a label must be UTF-8 and a name is any bytes.
  local group, fields = value:match('^name=([^,]*)(.*)')
  if not group then
    add(name, '', value)
  elseif not seen[group] then
    -- INFO cuts long names, so two may look the same. The first is the busier.
    seen[group] = true
    for field, figure in fields:gmatch(',([%w_]+)=([^,]*)') do
      add('group_' .. field, ':' .. group, figure)
    end
  end
end

return figures
