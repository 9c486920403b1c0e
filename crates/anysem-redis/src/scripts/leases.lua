-- A name's state, and its requests: each is queued or granted, and has a lease.
--
-- Any call may arrive twice or late, because a client that gets no reply sends it again on a new
-- connection. A second copy finds its request already there, and a late one has an old generation.

local VERSION = policy.layout or '1'
-- Any other status is the fencing token of a grant. They stay text, which saves converting them.
local QUEUED, GONE, TOO_HEAVY = '0', '-1', '-2'
local FIRST_OPERAND = 10

local state, leases, queue = KEYS[1], KEYS[2], KEYS[3]
local operation, lease, client, generation = ARGV[1], tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5])
local now_ms = (now - now % 1000) / 1000
local is_entering = operation == 'acquire' or operation == 'try'

-- The first operand is usually a request, and reading it here saves a call.
local prefetched = ARGV[FIRST_OPERAND] or ''
local stored = redis.pcall('HMGET', state, 'version', 'setting', 'counts', 'token', 'expires',
  client, prefetched, 'server', 'era', 'dated', 'pause')
if stored.err and not string.find(stored.err, 'WRONGTYPE', 1, true) then return stored end
local is_known = stored[1] == VERSION or stored[1] and stored[1] == policy.other_version
if not is_known and call('EXISTS', state) == 1 then
  return redis.error_reply('ANYSEMLAYOUT the key ' .. state .. ' has layout version '
    .. (stored[1] or 'none') .. ', and this release of anysem-redis knows only version ' .. VERSION)
end

local last_generation, last_change = 0, 0
if stored[6] then
  last_generation, last_change = numbers(stored[6])
  if generation < last_generation then
    return redis.error_reply('ANYSEMSUPERSEDED a later call from this client came first')
  end
end

local setting, last_token = stored[2] or ARGV[2], stored[4] or '0'
local held, holders, waiters = match(stored[3] or '0 0 0', '^(%d+) (%d+) (%d+)$')
held, holders, waiters = tonumber(held), tonumber(holders), tonumber(waiters)

-- A caller that is turned away writes nothing, or its retries would keep the old setting alive.
local canonical = policy.canonical or tostring
if operation == 'open' and canonical(setting) ~= canonical(ARGV[2]) then
  return redis.error_reply('ANYSEMMISMATCH ' .. setting)
end

-- While a slot migrates, a Cluster refuses any call that names a missing key. So a holder then
-- leaves out the queue, which is missing when nobody waits.
if not queue and (waiters > 0 or holders == 0 or call('EXISTS', leases) == 0) then
  return redis.error_reply('TRYAGAIN the call needs all of its keys')
end

-- A full server refuses a script only if its first write needs memory. This one frees memory, if
-- anything, and so lets holders renew and waiters be served.
if operation == 'renew' or operation == 'check' then call('HDEL', state, '') end

-- If only some of the keys are left, they cannot be trusted.
local had_keys = (holders + waiters > 0 and 1 or 0) + (waiters > 0 and 1 or 0)
local was_damaged = false
if queue and (not stored[1] or had_keys > 0 and call('EXISTS', leases, queue) ~= had_keys) then
  was_damaged = call('DEL', unpack(KEYS, 1, policy.own_keys or #KEYS)) > 0
  stored, held, holders, waiters, last_generation, had_keys = {}, 0, 0, 0, 0, 0
end

-- While a slot migrates, a script fails half way if it touches a key that it has emptied. So the
-- last member of a sorted set stays until another is added, or until the script ends.
local last_members = {}

local function remove_member(key, id, members_left)
  if members_left > 0 then call('ZREM', key, id) else last_members[key] = id end
end

local function add_member(key, score, id)
  call('ZADD', key, score, id)
  local last = last_members[key]
  if last and last ~= id then call('ZREM', key, last) end
  last_members[key] = nil
end

-- Gives the request's weight and status, and whatever else is noted with it.
local function find(id)
  local request = stored[7]
  if id ~= prefetched then request = call('HGET', state, id) end
  if not request then return 0, GONE end
  local weight, status, note = match(request, '^(%d+) (%d+)(.*)')
  return tonumber(weight), status, note
end

local function store(id, weight, status)
  if id == prefetched then prefetched = nil end
  call('HSET', state, id, int(weight) .. ' ' .. status)
  return status
end

-- Adds a request whose lease `ends` at that ms. One that is queued needs its `arrival`.
local function add(id, weight, status, ends, arrival)
  store(id, weight, status)
  if status == QUEUED then
    waiters = waiters + 1
    add_member(queue, arrival, id)
  else
    held, holders = held + weight, holders + 1
  end
  add_member(leases, int(ends), id)
  return status
end

local function dequeue(id)
  waiters = waiters - 1
  remove_member(queue, id, waiters)
end

-- Gives the status that the request had, and its note.
local function remove(id)
  local weight, status, note = find(id)
  if id == prefetched then prefetched = nil end
  -- Even for a request that is gone, so that a release's first write needs no memory.
  call('HDEL', state, id)
  if status == GONE then return GONE end
  if status == QUEUED then dequeue(id) else held, holders = held - weight, holders - 1 end
  remove_member(leases, id, holders + waiters)
  return status, note
end

local wake_ups = {}

-- `QUEUED` asks the request's client to call again after `wait`.
local function wake(id, status, wait)
  wake_ups[#wake_ups + 1] = id .. ' ' .. status .. ' ' .. int(wait)
end

