-- A Limiter's one operation: it applies a process's notes, answers its asks and renews its lease.
--
--   MEMBER SESSION NUMBER SECRET, then steps: the name of one of `steps` below, and its operands
--
-- A call whose session has ended changes nothing, and is told so. Its process sends it again with
-- the session NEW, after a claim for each grant that it has. The claims stand only during a pause.
--
-- A *receipt* is a packed grant: { key, weight, refundable, own = share, of_key = share }.

local NEW, LIMITER = 'new', 'limiter'
-- With a key's hash, it names that key's ledger.
local PREFIX = state .. ':key:'
local SKIPPED, GRANT, DENIAL = 0, 1, 2
-- How often a process asks during a pause, which may end sooner than planned.
local PAUSE_POLL = 250000

local member, session = ARGV[FIRST_OPERAND], ARGV[FIRST_OPERAND + 1]
local number, own, sessions = tonumber(ARGV[FIRST_OPERAND + 2]), fleet.own, fleet.sessions
local statuses = ''

-- The field "last:MEMBER" holds { session, number, answers }, for a message that comes twice.
local function end_sessions_if(condition)
  for id, owner in pairs(sessions) do
    if condition(owner) then
      sessions[id] = nil
      call('HDEL', state, 'last:' .. owner)
    end
  end
end

for _, id in ipairs(call('ZRANGEBYSCORE', leases, '0', int(now_ms))) do
  if remove(id) == GONE then call('ZREM', leases, id) end
  end_sessions_if(function(owner) return owner == id end)
end
if fleet.era ~= era then end_sessions_if(function() return true end) end
fleet.era, fleet.secret = era, fleet.secret or ARGV[FIRST_OPERAND + 3]

local last = call('HGET', state, 'last:' .. member)
last = last and cmsgpack.unpack(last)
local is_repeat = last and last.number == number
local has_session = session == NEW or last and last.session == session
local is_due = has_session and (not last or last.number < number)
local has_lapsed = session == NEW and number > 0 and not (pause and pause.unclaimed)
if is_due and session == NEW then
  end_sessions_if(function(owner) return owner == member end)
  fleet.last_session = after(fleet.last_session or 0)
  session = fleet.last_session
  sessions[session] = member
end
if is_due or is_repeat then check_in(member) end

local function age(ledger)
  Ledger.age(ledger, sessions)
  Turns.age(ledger, sessions)
  return ledger
end

local ledgers, were_stored = { [LIMITER] = age(own) }, {}

local function ledger_of(scope)
  if not ledgers[scope] then
    local packed = call('GET', PREFIX .. scope)
    ledgers[scope] = packed and age(cmsgpack.unpack(packed)) or Ledger.new()
    were_stored[scope] = packed
  end
  return ledgers[scope]
end

local function by_name(text)
  local tokens = {}
  for name, count in string.gmatch(text, '(%S+) (%d+)') do tokens[name] = tonumber(count) end
  return tokens
end

-- Calls `visit` for each ledger in which the session holds the grant, its key's first.
local function each_share(receipt, visit)
  if has_lapsed then return end
  local grant = cmsgpack.unpack(receipt)
  local of_key = grant.of_key and ledger_of(grant.key)
  if of_key and of_key.holders[session] then visit(of_key, grant.of_key, grant) end
  if own.holders[session] then visit(own, grant.own, grant) end
end

local function tell_others()
  for id, owner in pairs(sessions) do
    if id ~= session then wake(owner, QUEUED, 0) end
  end
end

local function set_limits(limits)
  if limits == setting then return end
  change_setting(limits)
  Ledger.set_limits(own, limits)
  tell_others()
end

local answers, denials, is_leaving = { session, has_lapsed and 1 or 0, now }, {}, false

local function answer(...)
  for _, word in ipairs({ ... }) do answers[#answers + 1] = word end
end

-- The step's name gives its number of operands, and what it does with them.
local steps = {}

steps.claim = { 2, function(receipt, started_at)
  if has_lapsed then return end
  local grant, has_started = cmsgpack.unpack(receipt), started_at ~= 'never'
  Ledger.hold(own, session, grant, grant.own, has_started)
  if not grant.of_key then return end
  Ledger.hold(ledger_of(grant.key), session, grant, grant.of_key, has_started)
end }

-- A ledger that is loaded lasts longer, and its waiters are looked at.
steps.load = { 1, ledger_of }

steps.start = { 1, function(receipt)
  each_share(receipt, function(ledger, share) Ledger.start(ledger, session, share) end)
end }

steps.unused = { 1, function(receipt)
  each_share(receipt, function(ledger, share, grant)
    Ledger.give_back(ledger, session, share)
    Ledger.release(ledger, session, grant)
  end)
end }

steps.remaining = { 4, function(receipt, name, tokens, reset_in)
  local is_obeyed, ends_at = false, now + min(reset_in, FOREVER)
  each_share(receipt, function(ledger, share)
    is_obeyed = is_obeyed or Ledger.obey(ledger, share, name, tonumber(tokens), ends_at)
  end)
end }

-- `started_at` is a time, "now" for a start in this message, or "never".
steps.finish = { 3, function(receipt, started_at, used)
  each_share(receipt, function(ledger, share, grant)
    if started_at == 'never' then Ledger.start(ledger, session, share) end
    Ledger.settle(ledger, share, tonumber(started_at) or now, by_name(used))
    Ledger.release(ledger, session, grant)
  end)
end }

steps.spent = { 3, function(key, key_limits, tokens)
  Ledger.set_limits(ledger_of(key), key_limits)
  Ledger.record(ledger_of(key), by_name(tokens))
  Ledger.record(own, by_name(tokens))
end }

steps.not_waiting = { 1, function(scope) Turns.stop_waiting(ledger_of(scope), session) end }

steps.pause = { 2, function(scope, length)
  local ledger = ledger_of(scope)
  ledger.paused_until = max(ledger.paused_until, now + min(length, FOREVER))
  if scope == LIMITER then tell_others() end
end }

steps.cancel_pause = { 0, function()
  own.paused_until = 0
  tell_others()
end }

steps.set_limits = { 1, set_limits }

steps.set_limit = { 1, function(limit) set_limits(limit .. match(setting, '^%S+(.*)')) end }

-- It replaces the only period of its name, or else the one of the same length.
steps.set_quota = { 1, function(quota)
  local name, nanos = match(quota, '^(%S+) %d+ (%d+)')
  local periods, kept = 0, {}
  for _, id in ipairs(own.quotas) do
    if own.windows[id].name == name then periods = periods + 1 end
  end
  for text, its_name, its_nanos in string.gmatch(setting, ' ((%S+) %d+ (%d+) %w+)') do
    if its_name ~= name or periods > 1 and its_nanos ~= nanos then kept[#kept + 1] = ' ' .. text end
  end
  set_limits(match(setting, '^%S+') .. table.concat(kept) .. ' ' .. quota)
end }

steps.leave = { 0, function() is_leaving = true end }

local function deny(scope, want)
  local ledger = ledger_of(scope)
  local shortage, wait = Turns.shortage(ledger, want)
  if pause and scope == LIMITER then shortage, wait = SLOTS, PAUSE_POLL end
  if not shortage then return false end
  -- Slots come back at the latest when the lease of a process that has died ends.
  wait = wait or max(call('ZRANGE', leases, '0', '0', 'WITHSCORES')[2] * 1000 - now, 0)
  if shortage ~= PAUSED then Turns.wait(ledger, want, shortage, min(wait, lease * 1000 / 3)) end
  denials[#denials + 1] = { scope, shortage }
  local is_of_key = scope == LIMITER and 0 or 1
  answer(DENIAL, is_of_key, shortage, wait, Turns.least_wait(ledger, want, shortage))
  return true
end

local function take(ledger, want, grant)
  local share = Ledger.charge(ledger, want.charges)
  Ledger.hold(ledger, session, grant, share, false)
  Turns.stop_waiting(ledger, session, function(shortage) return Turns.needs(want, shortage) end)
  return share
end

steps.ask = { 5, function(key, key_limits, weight, charges, refundable)
  local want = { session = session, weight = tonumber(weight), charges = by_name(charges) }
  if now < own.paused_until then return answer(SKIPPED) end
  for _, denial in ipairs(denials) do
    if (denial[1] == LIMITER or denial[1] == key) and Turns.needs(want, denial[2]) then
      return answer(SKIPPED)
    end
  end
  local of_key = ledger_of(key)
  Ledger.set_limits(of_key, key_limits)
  want.since = min(Turns.waits_since(of_key, want), Turns.waits_since(own, want))
  if not deny(key, want) and not deny(LIMITER, want) then
    local grant = { key = key, weight = want.weight, refundable = tonumber(refundable) }
    grant.own = take(own, want, grant)
    -- A key with no limits is not stored.
    if of_key.limit or next(of_key.windows) then grant.of_key = take(of_key, want, grant) end
    answer(GRANT, cmsgpack.pack(grant))
  end
  Ledger.list_left(of_key, want.charges, answers)
end }

if is_due then
  local position = FIRST_OPERAND + 4
  -- By this a state that lacks the message is known to be stale.
  if ARGV[position] and number > 0 then last_token = after(last_token) end
  while ARGV[position] do
    local step = steps[ARGV[position]]
    step[2](unpack(ARGV, position + 1, position + step[1]))
    position = position + step[1] + 1
  end
  last = { session = session, number = number, answers = answers }
  call('HSET', state, 'last:' .. member, cmsgpack.pack(last))
else
  answers = is_repeat and last.answers or {}
end
if is_leaving then
  depart(member)
  end_sessions_if(function(owner) return owner == member end)
end

for scope, ledger in pairs(ledgers) do
  if is_leaving then age(ledger) end
  if not pause then
    Turns.wake(ledger, function(waiting)
      wake(sessions[waiting] .. (scope == LIMITER and '' or '/' .. scope), QUEUED, 0)
    end)
  end
  if scope ~= LIMITER then
    local needed_until = Ledger.needed_until(ledger, 2 * lease * 1000)
    fleet.keys_until = max(fleet.keys_until, needed_until)
    if needed_until > now then
      call('SET', PREFIX .. scope, cmsgpack.pack(ledger), 'PXAT', int(ceil(needed_until / 1000)))
    elseif were_stored[scope] then
      call('DEL', PREFIX .. scope)
    end
  end
end

local status = { setting, fleet.secret, max(own.paused_until - now, 0) }
Ledger.list_left(own, {}, status)
policy.lists = { status, answers }

