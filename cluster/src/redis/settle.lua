-- Settles one instance's account of one counter, and grants it tokens.
--
-- The key holds the newest bucket's number, the tokens charged in the window's ten buckets and in
-- the next one, the demand that instances reported in each, and when the key was made. Times are in
-- microseconds.
local total, length, seen, pace, need, lease_now, lease_next = unpack(ARGV, 1, 7)
total, length, seen, pace = tonumber(total), tonumber(length), tonumber(seen), tonumber(pace)
need, lease_now, lease_next = tonumber(need), tonumber(lease_now), tonumber(lease_next)

local TICK, CURRENT, NEXT = 100000, 10, 11
-- The part of the room that leases may take unless the fleet is overloaded. The rest is kept for
-- calls that nobody expected.
local LEASABLE = 0.75

local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
local bucket = math.floor(now / length)

local stored = redis.call('GET', KEYS[1])
local old = stored and cmsgpack.unpack(stored) or { bucket, {}, {}, now }
-- If the clock was set back, the window keeps what it holds.
local passed = math.max(bucket - old[1], 0)
local charged, demand = {}, {}
for slot = 1, NEXT do
  charged[slot], demand[slot] = old[2][slot + passed] or 0, old[3][slot + passed] or 0
end

for index = 8, #ARGV, 2 do
  local slot = CURRENT + ARGV[index] - bucket
  if charged[slot] then
    charged[slot] = math.max(charged[slot] + ARGV[index + 1], 0)
  end
end
demand[CURRENT] = demand[CURRENT] + seen

local function sum(slots, first, last)
  local result = 0
  for slot = first, last do
    result = result + slots[slot]
  end
  return result
end

-- A token of this bucket is in the next bucket's window too.
local function room_next() return math.max(total - sum(charged, 2, NEXT), 0) end
local function room_now() return math.max(math.min(total - sum(charged, 1, CURRENT), room_next()), 0) end

local is_overloaded = sum(demand, 1, CURRENT) > total
local portion = math.min(pace * length / TICK / math.max(demand[CURRENT - 1], 1), 1)
portion = math.max(portion, 1e-9) * (is_overloaded and 1 or LEASABLE)

local needed = math.min(need, room_now())
charged[CURRENT] = charged[CURRENT] + needed
local leased_now = math.min(lease_now, math.ceil(room_now() * portion))
charged[CURRENT] = charged[CURRENT] + leased_now
local leased_next = math.min(lease_next, room_next(), math.ceil((room_next() + charged[NEXT]) * portion))
charged[NEXT] = charged[NEXT] + leased_next

local is_full = room_now() == 0
local dry_for = 0
if is_overloaded and leased_next < lease_next then
  dry_for = 2 * TICK - now % TICK
elseif is_full or is_overloaded and leased_now < lease_now then
  dry_for = TICK - now % TICK
end

local oldest = 1
while oldest < CURRENT and charged[oldest] == 0 do
  oldest = oldest + 1
end
local frees_in = is_full and oldest * length - now % length or dry_for

redis.call('SET', KEYS[1], cmsgpack.pack({ bucket, charged, demand, old[4] }), 'PX', math.ceil(length * 12 / 1000))
local is_contended = (is_overloaded or is_full) and 1 or 0
return { now, old[4], needed + leased_now, leased_next, dry_for, frees_in, is_contended }
