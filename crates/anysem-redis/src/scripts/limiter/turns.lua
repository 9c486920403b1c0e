-- What a ledger lacks for an ask, and which process is next.
--
-- A *want* is { session, since, weight, charges }. `since` is when its process began to wait. It is
-- the same in both ledgers of an ask and for all that is short, or two processes could each keep
-- out the other. A *waiter* is a want that was denied, with its `shortage`, `expires_at` and
-- `was_woken`. A shortage is SLOTS, PAUSED or a quota's name, which begins with a colon.

local SLOTS, PAUSED = 'slots', 'pause'
-- A process that was woken has this long to come. One that has waited this long is owed slots.
local TURN = 1000000

local Turns = {}

function Turns.needs(want, shortage) return want.charges[shortage] ~= 0 end

local function remove_if(waiters, condition)
  for index = #waiters, 1, -1 do
    if condition(waiters[index]) then table.remove(waiters, index) end
  end
end

function Turns.age(ledger, sessions)
  remove_if(ledger.waiters, function(it)
    return it.expires_at <= now or not sessions[it.session]
  end)
end

-- For all shortages, or for those that `is_over` accepts.
function Turns.stop_waiting(ledger, session, is_over)
  remove_if(ledger.waiters, function(it)
    return it.session == session and (not is_over or is_over(it.shortage))
  end)
end

function Turns.waits_since(ledger, want)
  local since = now
  for _, waiter in ipairs(ledger.waiters) do
    if waiter.session == want.session and Turns.needs(want, waiter.shortage) then
      since = min(since, waiter.since)
    end
  end
  return since
end

local function is_ahead(waiter, want, shortage)
  return waiter.shortage == shortage and waiter.session ~= want.session
    and (waiter.since < want.since or waiter.since == want.since and waiter.session < want.session)
end

local function weight_of(ledger, session)
  return ledger.holders[session] and ledger.holders[session].weight or 0
end

-- Slots are kept only for a process that has fewer, so that equals can reuse their own.
local function has_slots(ledger, want)
  if not ledger.limit then return true end
  local taken, own = ledger.held, weight_of(ledger, want.session)
  for _, waiter in ipairs(ledger.waiters) do
    if taken >= ledger.limit then break end
    local has = weight_of(ledger, waiter.session)
    local is_owed = has == 0 or has + waiter.weight <= own or now - waiter.since >= TURN
    if is_owed and is_ahead(waiter, want, SLOTS) then taken = taken + waiter.weight end
  end
  return taken == 0 or taken + want.weight <= ledger.limit
end

-- What is short, if anything, and for how long unless it is slots.
function Turns.shortage(ledger, want)
  if now < ledger.paused_until then return PAUSED, ledger.paused_until - now end
  local shortage, longest = nil, 0
  for _, id in ipairs(ledger.quotas) do
    local window = ledger.windows[id]
    local name, cost, ahead = window.name, want.charges[window.name] or 1, 0
    for _, waiter in ipairs(ledger.waiters) do
      if is_ahead(waiter, want, name) then ahead = ahead + (waiter.charges[name] or 1) end
    end
    local wait = cost > 0 and Window.wait(window, ahead, cost) or 0
    if wait > longest then shortage, longest = name, wait end
  end
  if shortage then return shortage, longest end
  if not has_slots(ledger, want) then return SLOTS end
end

-- The wait for those tokens if no other process wanted any, unless some might come back.
function Turns.least_wait(ledger, want, shortage)
  for _, holder in pairs(ledger.holders) do
    if holder.refundable > 0 or next(holder.pending) then return 0 end
  end
  local wait = 0
  for _, id in ipairs(ledger.quotas) do
    local window = ledger.windows[id]
    if window.name == shortage then
      wait = max(wait, Window.wait(window, 0, want.charges[shortage] or 1))
    end
  end
  return wait
end

-- The process waits, and will be back within `wait`.
function Turns.wait(ledger, want, shortage, wait)
  Turns.stop_waiting(ledger, want.session, function(it) return it == shortage end)
  want.shortage, want.expires_at = shortage, now + wait + TURN
  ledger.waiters[#ledger.waiters + 1] = want
  for _, window in pairs(ledger.windows) do
    if window.name == shortage then
      window.full_at, window.busy_until = Window.refill_from(window), now + wait + CATCH_UP
    end
  end
end

-- Tells each process that could now have what it waits for, once.
function Turns.wake(ledger, tell)
  for _, waiter in ipairs(ledger.waiters) do
    if not waiter.was_woken then
      local shortage = Turns.shortage(ledger, waiter)
      if not shortage or waiter.shortage == SLOTS and shortage ~= SLOTS then
        waiter.was_woken, waiter.expires_at = true, now + TURN
        tell(waiter.session)
      end
    end
  end
end

