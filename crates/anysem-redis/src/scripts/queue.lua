-- A first-come, first-served queue. The policy says when its head may go.
--
--   open MEMBER, adopt MEMBER           join the name. `open` does not if it has another setting
--   set CHANGE                          change the setting
--   acquire ID WEIGHT, try ID WEIGHT    enter, to wait if need be or not
--   renew MEMBER ERA (ID CLAIM)...      MEMBER is empty if the client has more to renew, and a
--                                       claim is "WEIGHT STATUS ARRIVAL"
--   leave ID...                         release, give up a place, or close the name
--   check                               only what every call does

local statuses = ''

-- A grant does not extend the lease, so a dead waiter holds nobody up for longer than that.
local function serve()
  while waiters > 0 and not pause do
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
      held, holders, last_token = held + weight, holders + 1, after(last_token)
      wake(id, store(id, weight, last_token), 0)
    end
  end
end

-- A release that nobody waits for has no use for the permits of the dead, nor has an acquire that
-- finds none taken.
if waiters > 0 or operation ~= 'leave' and (held > 0 or holders > 0 and not is_entering) then
  for _, id in ipairs(call('ZRANGEBYSCORE', leases, '0', int(now_ms))) do
    if remove(id) == GONE then call('ZREM', leases, id) end
  end
end

if operation == 'leave' then
  for i = FIRST_OPERAND, #ARGV do
    local status = depart(ARGV[i])
    if pause then
      -- Nobody else has had its permits, if it could still have claimed them.
      if status == GONE and pause.unclaimed then status = GRANTED end
      -- A claim that is on its way finds this, and brings nothing back.
      add(ARGV[i], 0, GRANTED, pause.latest)
    end
    statuses = statuses .. ' ' .. status
  end
end

serve()

if is_entering then
  local id, weight = ARGV[FIRST_OPERAND], tonumber(ARGV[FIRST_OPERAND + 1])
  local _, status = find(id)
  if status == GONE and weight > policy.capacity then
    status = TOO_HEAVY
  elseif status == GONE then
    local may_go = weight == 0 or waiters == 0 and not pause and policy.take(weight, held, false)
    if may_go or operation == 'acquire' then
      last_token = after(last_token)
      status = add(id, weight, may_go and last_token or QUEUED, now_ms + lease, last_token)
      -- If time alone will serve the new head, it has to be told when.
      if waiters == 1 then serve() end
    end
  end
  statuses = ' ' .. status
elseif operation == 'open' or operation == 'adopt' then
  check_in(ARGV[FIRST_OPERAND])
elseif operation == 'renew' and ARGV[FIRST_OPERAND + 1] == era then
  -- Claims that were listed in an earlier era may be out of date. The client lists them again.
  local ends = int(now_ms + lease)
  for i = FIRST_OPERAND + 2, #ARGV, 2 do
    local _, status = find(ARGV[i])
    if status == GONE then
      local weight, claimed, arrival = match(ARGV[i + 1], '^(%d+) (%d+) (%d+)$')
      status = claim(ARGV[i], tonumber(weight), claimed, arrival)
    else
      call('ZADD', leases, ends, ARGV[i])
    end
    statuses = statuses .. ' ' .. status
  end
  if ARGV[FIRST_OPERAND] ~= '' then check_in(ARGV[FIRST_OPERAND]) end
end

