-- The reply is "setting|record|token|rest of the memento|capacity held waiters recheck status...".
-- `recheck` is the microseconds until a lease may end, or -1 if nobody waits, and each request
-- among the operands gets a status. One string costs both sides less than an array. A Limiter's
-- two lists follow it.

-- How long a client's generation is kept, in ms: far longer than TCP retransmits.
local REMEMBER_CLIENT = 3600000

-- A pause is stored with the weight of the limit, and is reported as all permits being taken.
local capacity, weight_held = int(policy.capacity), int(held)
-- After a cut in the limit, more than the limit may be held.
local most = held > policy.capacity and weight_held or capacity
local needed_until = now_ms + lease + policy.memory() / 1000
if save_recovery then needed_until = math.max(needed_until, save_recovery()) end
for key, id in pairs(last_members) do call('ZREM', key, id) end

local counts = (pause and int(held) or weight_held) .. format(' %d %d', holders, waiters)
call('HSET', state, 'counts', counts, 'token', last_token)

-- Only a client that has reconnected or changed the setting leaves a record. Each new record pays
-- for one step of a scan that deletes old ones.
if generation > last_generation or change > last_change then
  local cursor = call('HGET', state, 'scan') or '0'
  local scan = call('HSCAN', state, cursor, 'MATCH', 'seen:*', 'COUNT', '64')
  for i = 1, #scan[2], 2 do
    local ends = tonumber(match(scan[2][i + 1], '%d+$'))
    if ends <= now_ms then call('HDEL', state, scan[2][i]) end
  end
  local seen = format('%s %s %s',
    ARGV[5], int(math.max(change, last_change)), int(now_ms + REMEMBER_CLIENT))
  call('HSET', state, client, seen, 'scan', scan[1])
end

-- Put off a lease at a time, and never brought forward: another client may have a longer lease.
local expires = stored[5]
if tonumber(expires or 0) <= needed_until then
  expires = int(needed_until + lease)
  call('HSET', state, 'expires', expires)
  call('PEXPIREAT', state, expires)
end
if holders + waiters > 0 and (had_keys == 0 or expires ~= stored[5]) then
  call('PEXPIREAT', leases, expires)
end
local summary = policy.save(expires)

-- Nobody announces the end of a dead client's lease, so waiters are told when to look.
local queue_status = '0 -1'
if waiters > 0 then
  call('PEXPIREAT', queue, expires)
  local first_end = call('ZRANGE', leases, '0', '0', 'WITHSCORES')[2]
  queue_status = int(waiters) .. ' ' .. int(math.max(first_end * 1000 - now, 0))
end

-- Last, because a script that fails is not rolled back, and a user may lack the right to publish.
for i = 1, #wake_ups do
  local channel = match(state, '^[^{]*') .. 'wake:' .. match(wake_ups[i], '^[^:]*')
  call('PUBLISH', channel, wake_ups[i] .. ' ' .. match(record, '^%d+'))
end
local reply = setting .. '|' .. record .. '|' .. last_token .. '|' .. expires .. ' ' .. most .. ' '
  .. summary .. '|' .. capacity .. ' ' .. (pause and most or weight_held) .. ' ' .. queue_status
  .. statuses
return policy.lists and { reply, unpack(policy.lists) } or reply
