-- Stores a value unless Redis is nearly full, so that limits and budgets always have room and nothing is evicted.
-- It returns whether it did, and Redis's `maxmemory`.
local value, life, held = ARGV[1], ARGV[2], tonumber(ARGV[3])

local info = redis.pcall('INFO', 'memory')
if type(info) ~= 'string' then info = '' end -- An ACL may forbid it.
local used = tonumber(string.match(info, 'used_memory:(%d+)') or 0)
local most = tonumber(string.match(info, 'maxmemory:(%d+)') or 0)

-- An owner who holds much stops earlier, which leaves room for those who hold little.
local share = held + #value > most * 0.02 and 0.7 or 0.85
if most > 0 and used + #value > most * share then return {0, most} end

redis.call('SET', KEYS[1], value, 'PX', life)
return {1, most}
