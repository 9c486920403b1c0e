-- A first-come, first-served line of leased tickets. The `rule` above says when the head may go.
-- The keys and messages are a stored format: docs/redis.md describes them.
--
-- KEYS   state, leases, queue, then the rule's own
-- ARGV   operation, the setting to use if none is stored, lease in ms, then the operands
-- Reply  "setting|capacity held waiters recheck verdict...": `recheck` is the microseconds until a
--        lease may end, or -1 if nobody waits, and each ticket among the operands gets a verdict.
--        One string costs both sides less than an array.
--
-- Any call may arrive twice, because a client that gets no reply sends it again.

local VERSION = '1'
-- Any other verdict is the fencing token of a grant. They stay text, which saves converting them.
local QUEUED, GONE, TOO_HEAVY = '0', '-1', '-2'

local state, leases, queue = KEYS[1], KEYS[2], KEYS[3]
local operation, lease = ARGV[1], tonumber(ARGV[3])
local now_ms = math.floor(now / 1000)

local stored = redis.pcall('HMGET', state, 'version', 'setting', 'counts', 'token', 'expires')
if stored.err and not string.find(stored.err, 'WRONGTYPE', 1, true) then return stored end
if stored[1] ~= VERSION and call('EXISTS', state) == 1 then
  return redis.error_reply('ANYSEMLAYOUT the key ' .. state .. ' has layout version '
    .. (stored[1] or 'none') .. ', and this release of anysem-redis knows only version ' .. VERSION)
end

local setting, last_token = stored[2] or ARGV[2], stored[4] or '0'
local held, holders, waiters = string.match(stored[3] or '0 0 0', '^(%d+) (%d+) (%d+)$')
held, holders, waiters = tonumber(held), tonumber(holders), tonumber(waiters)
local verdicts, notices = '', {}

-- A caller that is turned away writes nothing, or its retries would keep the old setting alive.
if operation == 'open' and setting ~= ARGV[2] then return setting .. '|0 0 0 -1' end

-- Eviction takes keys one at a time. What is left cannot be trusted, so it counts as a flush.
local sets = (holders + waiters > 0 and 1 or 0) + (waiters > 0 and 1 or 0)
if not stored[1] or sets > 0 and call('EXISTS', leases, queue) ~= sets then
  call('DEL', state, leases, queue)
  stored, held, holders, waiters = {}, 0, 0, 0
end

if operation == 'set' then setting = ARGV[2] end
rule.configure(setting)

-- Taking the clock as a floor keeps tokens rising after the keys are lost.
local function next_token()
  last_token = int(math.max(last_token + 1, now))
  return last_token
end

local function find(id)
  local ticket = holders + waiters > 0 and call('HGET', state, id)
  if not ticket then return 0, GONE end
  local weight, token = string.match(ticket, '^(%d+) (%d+)')
  return tonumber(weight), token
end

local function grant(id, weight)
  local token = next_token()
  held, holders = held + weight, holders + 1
  call('HSET', state, id, int(weight) .. ' ' .. token)
  return token
end

local function dequeue(id)
  call('ZREM', queue, id)
  waiters = waiters - 1
end

local function remove(id)
  local weight, verdict = find(id)
  if verdict == QUEUED then
    dequeue(id)
  elseif verdict ~= GONE then
    held, holders = held - weight, holders - 1
  end
  call('HDEL', state, id)
  call('ZREM', leases, id)
  return verdict
end

local function tell(id, verdict, wait)
  notices[#notices + 1] = id .. ' ' .. verdict .. ' ' .. int(wait)
end

-- A grant does not extend the lease, so a dead waiter holds nobody up for longer than that.
local function serve()
  while waiters > 0 do
    local id = call('ZRANGE', queue, '0', '0')[1]
    local weight = find(id)
    if weight > rule.capacity then
      remove(id)
      tell(id, TOO_HEAVY, 0)
    else
      local taken, wait = rule.take(weight, held, true)
      if not taken then
        if wait then tell(id, QUEUED, wait) end
        return
      end
      dequeue(id)
      tell(id, grant(id, weight), 0)
    end
  end
end

local function enter(id, weight, may_wait)
  local _, verdict = find(id)
  if verdict ~= GONE then return verdict end
  if weight > rule.capacity then return TOO_HEAVY end
  if weight == 0 or waiters == 0 and rule.take(weight, held, false) then
    verdict = grant(id, weight)
  elseif may_wait then
    verdict, waiters = QUEUED, waiters + 1
    call('HSET', state, id, int(weight) .. ' 0')
    call('ZADD', queue, next_token(), id)
  else
    return GONE
  end
  call('ZADD', leases, int(now_ms + lease), id)
  -- If time alone will serve the new head, it has to be told when.
  if waiters == 1 then serve() end
  return verdict
end

-- A release that nobody waits for has no use for the permits of the dead.
if waiters > 0 or holders > 0 and operation ~= 'leave' then
  for _, id in ipairs(call('ZRANGEBYSCORE', leases, '0', int(now_ms))) do remove(id) end
end
if operation == 'leave' then
  for i = 4, #ARGV do verdicts = verdicts .. ' ' .. remove(ARGV[i]) end
end
serve()
if operation == 'acquire' or operation == 'try' then
  verdicts = ' ' .. enter(ARGV[4], tonumber(ARGV[5]), operation == 'acquire')
elseif operation == 'renew' then
  local ends = int(now_ms + lease)
  for i = 4, #ARGV do
    local _, verdict = find(ARGV[i])
    if verdict ~= GONE then call('ZADD', leases, ends, ARGV[i]) end
    verdicts = verdicts .. ' ' .. verdict
  end
end

call('HSET', state, 'counts', format('%s %d %d', int(held), holders, waiters), 'token', last_token)
if setting ~= stored[2] then call('HSET', state, 'version', VERSION, 'setting', setting) end
-- Put off a lease at a time, and never brought forward: another client may have a longer lease.
local expires, needed_until = stored[5], now_ms + lease + rule.memory() / 1000
if tonumber(expires or 0) <= needed_until then
  expires = int(needed_until + lease)
  call('HSET', state, 'expires', expires)
  call('PEXPIREAT', state, expires)
end
if holders + waiters > 0 then call('PEXPIREAT', leases, expires) end
rule.save(expires)

-- Nobody announces the end of a dead client's lease, so waiters are told when to look.
local recheck = -1
if waiters > 0 then
  call('PEXPIREAT', queue, expires)
  recheck = tonumber(call('ZRANGE', leases, '0', '0', 'WITHSCORES')[2]) * 1000 - now
end

-- Last, because a script that fails is not rolled back, and a user may lack the right to publish.
for _, notice in ipairs(notices) do
  call('PUBLISH', 'anysem:wake:' .. string.match(notice, '^[^:]*'), notice)
end
return format('%s|%s %s %d %s%s',
  setting, int(rule.capacity), int(held), waiters, int(recheck), verdicts)
