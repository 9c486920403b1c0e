-- A first-come, first-served queue of leased requests. The `policy` above says when the head may
-- go. The keys and messages are a stored format: docs/redis-layout.md describes them.
--
-- KEYS   state, leases, queue, then the policy's own
-- ARGV   operation, the setting to use if none is stored, lease in ms, the client's field, its
--        generation, then the operands
-- Reply  "setting|capacity held waiters recheck status...": `recheck` is the microseconds until a
--        lease may end, or -1 if nobody waits, and each request among the operands gets a status.
--        One string costs both sides less than an array.
--
-- Any call may arrive twice or late, because a client that gets no reply sends it again on a new
-- connection. A second copy finds its request already there, and a late one has an old generation.

local VERSION = '1'
-- Any other status is the fencing token of a grant. They stay text, which saves converting them.
local QUEUED, GONE, TOO_HEAVY = '0', '-1', '-2'
local FIRST_OPERAND = 6
-- How long a client's generation is kept, in ms: far longer than TCP retransmits.
local REMEMBER_CLIENT = 3600000

local state, leases, queue = KEYS[1], KEYS[2], KEYS[3]
local operation, lease, client, generation = ARGV[1], tonumber(ARGV[3]), ARGV[4], tonumber(ARGV[5])
local now_ms = math.floor(now / 1000)

-- The first operand is usually a request, and reading it here saves a call.
local prefetched = ARGV[FIRST_OPERAND] or ''
local stored = redis.pcall('HMGET', state,
  'version', 'setting', 'counts', 'token', 'expires', client, prefetched)
if stored.err and not string.find(stored.err, 'WRONGTYPE', 1, true) then return stored end
local is_known = stored[1] == VERSION or stored[1] and stored[1] == policy.other_version
if not is_known and call('EXISTS', state) == 1 then
  return redis.error_reply('ANYSEMLAYOUT the key ' .. state .. ' has layout version '
    .. (stored[1] or 'none') .. ', and this release of anysem-redis knows only version ' .. VERSION)
end

local last_generation, last_change = 0, 0
if stored[6] then
  local first, second = string.match(stored[6], '^(%d+) (%d+)')
  last_generation, last_change = tonumber(first), tonumber(second)
  if generation < last_generation then
    return redis.error_reply('ANYSEMSUPERSEDED a later call from this client came first')
  end
end

local setting, last_token = stored[2] or ARGV[2], stored[4] or '0'
local held, holders, waiters = string.match(stored[3] or '0 0 0', '^(%d+) (%d+) (%d+)$')
held, holders, waiters = tonumber(held), tonumber(holders), tonumber(waiters)
local statuses, wake_ups = '', {}

-- A caller that is turned away writes nothing, or its retries would keep the old setting alive.
if operation == 'open' and setting ~= ARGV[2] then return setting .. '|0 0 0 -1' end

-- While a slot migrates, a Cluster refuses any call that names a missing key. So a holder then
-- leaves out the queue, which is missing when nobody waits.
if not queue and (waiters > 0 or holders == 0 or call('EXISTS', leases) == 0) then
  return redis.error_reply('TRYAGAIN the call needs all of its keys')
end

-- A full server refuses a script only if its first write needs memory. This one frees memory, if
-- anything, and so lets holders renew and release.
if operation == 'renew' then call('HDEL', state, '') end

-- Eviction takes keys one at a time. What is left cannot be trusted, so it counts as a flush.
local sets = (holders + waiters > 0 and 1 or 0) + (waiters > 0 and 1 or 0)
if queue and (not stored[1] or sets > 0 and call('EXISTS', leases, queue) ~= sets) then
  call('DEL', state, leases, queue)
  stored, held, holders, waiters, last_generation = {}, 0, 0, 0, 0
end

-- A client numbers its changes, so that a second copy cannot undo what another client set since.
local change = operation == 'set' and tonumber(ARGV[FIRST_OPERAND]) or 0
if change > last_change then setting = ARGV[2] end
policy.configure(setting)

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

-- Taking the clock as a floor keeps tokens rising after the keys are lost.
local function next_token()
  last_token = int(math.max(last_token + 1, now))
  return last_token
end

-- Gives the request's weight and status.
local function find(id)
  local request = stored[7]
  if id ~= prefetched then request = call('HGET', state, id) end
  if not request then return 0, GONE end
  local weight, token = string.match(request, '^(%d+) (%d+)')
  return tonumber(weight), token
end

local function store(id, weight, status)
  if id == prefetched then prefetched = nil end
  call('HSET', state, id, int(weight) .. ' ' .. status)
  return status
end

local function grant(id, weight)
  held, holders = held + weight, holders + 1
  return store(id, weight, next_token())
end

local function dequeue(id)
  waiters = waiters - 1
  remove_member(queue, id, waiters)
end

local function remove(id)
  local weight, status = find(id)
  if id == prefetched then prefetched = nil end
  -- Even for a request that is gone, so that a release's first write needs no memory.
  call('HDEL', state, id)
  if status == GONE then return GONE end
  if status == QUEUED then dequeue(id) else held, holders = held - weight, holders - 1 end
  remove_member(leases, id, holders + waiters)
  return status
end

local function wake(id, status, wait)
  wake_ups[#wake_ups + 1] = id .. ' ' .. status .. ' ' .. int(wait)
end

-- A grant does not extend the lease, so a dead waiter holds nobody up for longer than that.
local function serve()
  while waiters > 0 do
    local id = call('ZRANGE', queue, '0', '0')[1]
    local weight, status = find(id)
    if status == GONE then
      dequeue(id)
    elseif weight > policy.capacity then
      remove(id)
      wake(id, TOO_HEAVY, 0)
    else
      local taken, wait = policy.take(weight, held, true)
      if not taken then
        if wait then wake(id, QUEUED, wait) end
        return
      end
      dequeue(id)
      wake(id, grant(id, weight), 0)
    end
  end
end

local function enter(id, weight, may_wait)
  local _, status = find(id)
  if status ~= GONE then return status end
  if weight > policy.capacity then return TOO_HEAVY end
  if weight == 0 or waiters == 0 and policy.take(weight, held, false) then
    status = grant(id, weight)
  elseif may_wait then
    status, waiters = store(id, weight, QUEUED), waiters + 1
    add_member(queue, next_token(), id)
  else
    return GONE
  end
  add_member(leases, int(now_ms + lease), id)
  -- If time alone will serve the new head, it has to be told when.
  if waiters == 1 then serve() end
  return status
end

-- A release that nobody waits for has no use for the permits of the dead.
if waiters > 0 or holders > 0 and operation ~= 'leave' then
  for _, id in ipairs(call('ZRANGEBYSCORE', leases, '0', int(now_ms))) do
    if remove(id) == GONE then call('ZREM', leases, id) end
  end
end
if operation == 'leave' then
  for i = FIRST_OPERAND, #ARGV do statuses = statuses .. ' ' .. remove(ARGV[i]) end
end
serve()
if operation == 'acquire' or operation == 'try' then
  local id, weight = ARGV[FIRST_OPERAND], tonumber(ARGV[FIRST_OPERAND + 1])
  statuses = ' ' .. enter(id, weight, operation == 'acquire')
elseif operation == 'renew' then
  local ends = int(now_ms + lease)
  for i = FIRST_OPERAND, #ARGV do
    local _, status = find(ARGV[i])
    if status ~= GONE then call('ZADD', leases, ends, ARGV[i]) end
    statuses = statuses .. ' ' .. status
  end
end
for key, id in pairs(last_members) do call('ZREM', key, id) end

call('HSET', state, 'counts', format('%s %d %d', int(held), holders, waiters), 'token', last_token)
if setting ~= stored[2] then
  call('HSET', state, 'version', policy.version or VERSION, 'setting', setting)
end

-- Only a client that has reconnected or changed the setting leaves a record. Each new record pays
-- for one step of a scan that deletes old ones.
if generation > last_generation or change > last_change then
  local cursor = call('HGET', state, 'scan') or '0'
  local scan = call('HSCAN', state, cursor, 'MATCH', 'seen:*', 'COUNT', '64')
  for i = 1, #scan[2], 2 do
    local ends = tonumber(string.match(scan[2][i + 1], '%d+$'))
    if ends <= now_ms then call('HDEL', state, scan[2][i]) end
  end
  local record = format('%s %s %s',
    ARGV[5], int(math.max(change, last_change)), int(now_ms + REMEMBER_CLIENT))
  call('HSET', state, client, record, 'scan', scan[1])
end

-- Put off a lease at a time, and never brought forward: another client may have a longer lease.
local expires, needed_until = stored[5], now_ms + lease + policy.memory() / 1000
if tonumber(expires or 0) <= needed_until then
  expires = int(needed_until + lease)
  call('HSET', state, 'expires', expires)
  call('PEXPIREAT', state, expires)
end
if holders + waiters > 0 then call('PEXPIREAT', leases, expires) end
policy.save(expires)

-- Nobody announces the end of a dead client's lease, so waiters are told when to look.
local recheck = -1
if waiters > 0 then
  call('PEXPIREAT', queue, expires)
  recheck = tonumber(call('ZRANGE', leases, '0', '0', 'WITHSCORES')[2]) * 1000 - now
end

-- Last, because a script that fails is not rolled back, and a user may lack the right to publish.
for _, message in ipairs(wake_ups) do
  local channel = string.match(state, '^[^{]*') .. 'wake:' .. string.match(message, '^[^:]*')
  call('PUBLISH', channel, message)
end
return format('%s|%s %s %d %s%s',
  setting, int(policy.capacity), int(held), waiters, int(recheck), statuses)
