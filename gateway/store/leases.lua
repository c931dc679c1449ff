-- One owner's limits. Each call is one atomic step, on Redis's clock. All the keys share a hash slot.
local window, leases, held, spent, paid = unpack(KEYS)
local action, window_length, ttl = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])
local time = redis.call('TIME')
local second = tonumber(time[1])
local now = second + time[2] / 1e6

-- A lease's name is ID:TOKENS:COST, so whoever finds it expired knows what it held.
local function hold(lease, sign)
  local tokens, cost = string.match(lease, ':(%d+):(%d+)$')
  redis.call('HINCRBY', held, 'tokens', tokens == '0' and 0 or sign .. tokens)
  redis.call('HINCRBY', held, 'cost', cost == '0' and 0 or sign .. cost)
end

local function release(lease)
  if redis.call('ZREM', leases, lease) == 1 then hold(lease, '-') end
  if redis.call('EXISTS', leases) == 0 then redis.call('DEL', held) end
end

local function keep_leases()
  for _, key in ipairs({leases, held}) do
    local life = math.ceil(ttl * 2000)
    if redis.call('PTTL', key) < life then redis.call('PEXPIRE', key, life) end
  end
end

local function count(kind, amount)
  redis.call('HINCRBY', window, kind .. second, amount)
  redis.call('EXPIRE', window, window_length)
end

if action == 'renew' then
  for at = 4, #ARGV do redis.call('ZADD', leases, 'XX', now + ttl, ARGV[at]) end
  return keep_leases()
end

local lease = ARGV[4]

if action == 'settle' then
  local tokens, cost, period_ttl = ARGV[5], ARGV[6], ARGV[7]
  release(lease)
  -- A settlement that timed out is sent again, and must not be paid twice.
  if cost ~= '0' then
    if not redis.call('SET', paid, 1, 'NX', 'EX', 600) then return end
    redis.call('INCRBY', spent, cost)
    redis.call('EXPIRE', spent, period_ttl)
  end
  if tokens ~= '0' then count('t', tokens) end
  return
end

local function number(value) return math.max(tonumber(value or 0), 0) end
local function cost_of(name) return tonumber(string.match(name, ':(%d+)$')) end

for _, expired in ipairs(redis.call('ZRANGEBYSCORE', leases, '-inf', now)) do release(expired) end

if action == 'grow' then
  local larger, limit = ARGV[5], tonumber(ARGV[6])
  local own = redis.call('ZSCORE', leases, lease) and cost_of(lease) or 0
  local others = number(redis.call('GET', spent)) + number(redis.call('HGET', held, 'cost')) - own
  if others + cost_of(larger) > limit then return 0 end
  release(lease)
  if redis.call('ZADD', leases, now + ttl, larger) == 1 then hold(larger, '') end
  keep_leases()
  return 1
end

local fields, totals, recent = redis.call('HGETALL', window), {r = 0, t = 0}, {r = {}, t = {}}
for at = 1, #fields, 2 do
  local kind, amount = string.sub(fields[at], 1, 1), tonumber(fields[at + 1])
  local age = second - tonumber(string.sub(fields[at], 2))
  if age >= window_length then
    redis.call('HDEL', window, fields[at])
  else
    totals[kind] = totals[kind] + amount
    table.insert(recent[kind], {age, amount})
  end
end

local open, paid_so_far = redis.call('ZCARD', leases), number(redis.call('GET', spent))
local held_tokens, held_cost = number(redis.call('HGET', held, 'tokens')), number(redis.call('HGET', held, 'cost'))

local admitted = 1
for at, amount in ipairs({totals.r, totals.t + held_tokens, open, paid_so_far + held_cost}) do
  local limit = tonumber(ARGV[4 + at])
  if limit > 0 and amount >= limit then admitted = 0 end
end
if admitted == 1 then
  count('r', 1)
  redis.call('ZADD', leases, now + ttl, lease)
  hold(lease, '')
  keep_leases()
end
return {admitted, open, held_tokens, held_cost, paid_so_far, recent.r, recent.t}
