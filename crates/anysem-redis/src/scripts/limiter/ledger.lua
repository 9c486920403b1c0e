-- The slots and quotas of the whole limiter, or of one key.
--
--   limits, limit, quotas    the limits as text, the most slots if any, and the ids of its windows
--   windows                  by id, which is "NAME PERIOD"
--   holders, held            by session { grants, weight, refundable, pending = tokens by window },
--                            and the sum of their weights
--   waiters                  see turns.lua
--   paused_until
--   kept_until               by when each holder will have loaded it again, or lost its lease
--
-- A grant is not stored. Its process keeps a *share* for each ledger, { tokens, mark } by window,
-- and sends it back. `mark` is the window's `granted` just after the grant.

local Ledger = {}

function Ledger.new()
  return {
    quotas = {}, windows = {}, holders = {}, held = 0, waiters = {},
    paused_until = 0, kept_until = 0,
  }
end

-- A new period begins with the history of the longest one of its name.
local function add_window(ledger, id, name, period)
  local window, longest = Window.new(name, period), nil
  for _, other in pairs(ledger.windows) do
    if other.name == name and other.period > (longest and longest.period or 0) then
      longest = other
    end
  end
  if longest then
    for entry = 1, #longest.log, 2 do
      Window.record(window, longest.log[entry + 1], longest.log[entry])
    end
    Window.record(window, longest.pending, now)
    Window.age(window)
  end
  ledger.windows[id] = window
  return window
end

-- `limits` is "LIMIT (NAME TOKENS PERIOD BURST)...".
function Ledger.set_limits(ledger, limits)
  if limits == ledger.limits then return end
  for _, id in ipairs(ledger.quotas) do
    ledger.windows[id].retired_at = now + ledger.windows[id].period
  end
  ledger.limits, ledger.limit, ledger.quotas = limits, tonumber(match(limits, '^%S+')), {}
  for name, tokens, nanos, burst in string.gmatch(limits, ' (%S+) (%d+) (%d+) (%w+)') do
    local id = name .. ' ' .. nanos
    local window = ledger.windows[id] or add_window(ledger, id, name, min(nanos / 1000, FOREVER))
    Window.set_rate(window, tonumber(tokens), tonumber(burst))
    ledger.quotas[#ledger.quotas + 1], window.retired_at = id, nil
  end
end

-- The grants of a session that has ended count as started now, and their slots go back.
function Ledger.age(ledger, sessions)
  for session, holder in pairs(ledger.holders) do
    if not sessions[session] then
      for id, tokens in pairs(holder.pending) do
        local window = ledger.windows[id]
        window.pending = window.pending - tokens
        Window.record(window, tokens, now)
      end
      ledger.holders[session], ledger.held = nil, ledger.held - holder.weight
    end
  end
  for id, window in pairs(ledger.windows) do
    Window.age(window)
    if window.retired_at and window.retired_at <= now and window.pending == 0 then
      ledger.windows[id] = nil
    end
  end
end

-- Adds to what a holder has pending, or takes from it, and gives the tokens that were moved.
local function pend(holder, id, window, tokens)
  local before = holder.pending[id] or 0
  local moved = max(tokens, -before)
  holder.pending[id] = before + moved > 0 and before + moved or nil
  window.pending = window.pending + moved
  return math.abs(moved)
end

-- Calls `visit` for those windows of a share that are still there.
local function each_window(ledger, share, visit)
  for id, entry in pairs(share) do
    if ledger.windows[id] then visit(id, ledger.windows[id], entry[1], entry[2]) end
  end
end

-- Takes the tokens for `charges`, and gives the share.
function Ledger.charge(ledger, charges)
  local share = {}
  for id, window in pairs(ledger.windows) do
    local tokens = charges[window.name] or 1
    Window.pace(window, tokens)
    window.granted = window.granted + tokens
    share[id] = { tokens, window.granted }
  end
  return share
end

function Ledger.hold(ledger, session, grant, share, has_started)
  local holder = ledger.holders[session] or { grants = 0, weight = 0, refundable = 0, pending = {} }
  holder.grants, holder.weight = holder.grants + 1, holder.weight + grant.weight
  holder.refundable = holder.refundable + grant.refundable
  ledger.holders[session], ledger.held = holder, ledger.held + grant.weight
  if has_started then return end
  each_window(ledger, share, function(id, window, tokens) pend(holder, id, window, tokens) end)
end

function Ledger.start(ledger, session, share)
  each_window(ledger, share, function(id, window, tokens)
    Window.record(window, pend(ledger.holders[session], id, window, -tokens), now)
  end)
end

-- `used` has what was really spent, by name.
function Ledger.settle(ledger, share, started_at, used)
  each_window(ledger, share, function(_, window, tokens)
    local debt = (used[window.name] or tokens) - tokens
    if debt < 0 then Window.refund(window, -debt, started_at) end
    if debt <= 0 then return end
    Window.pace(window, debt)
    Window.record(window, debt, now)
    window.granted = window.granted + debt
  end)
end

function Ledger.give_back(ledger, session, share)
  each_window(ledger, share, function(id, window, tokens)
    Window.pace(window, -pend(ledger.holders[session], id, window, -tokens))
  end)
end

function Ledger.release(ledger, session, grant)
  local holder = ledger.holders[session]
  holder.grants, holder.weight = holder.grants - 1, holder.weight - grant.weight
  holder.refundable, ledger.held = holder.refundable - grant.refundable, ledger.held - grant.weight
  if holder.grants == 0 then ledger.holders[session] = nil end
end

-- Takes a server's own count for the quota `name`. Gives whether the ledger has such a quota.
function Ledger.obey(ledger, share, name, tokens, ends_at)
  local has_quota = false
  each_window(ledger, share, function(_, window, _, mark)
    if window.name ~= name or window.retired_at then return end
    window.server_most, window.server_until = min(mark, window.granted) + tokens, ends_at
    has_quota = true
  end)
  return has_quota
end

-- Counts tokens that were spent without a grant.
function Ledger.record(ledger, spent)
  for _, window in pairs(ledger.windows) do
    local tokens = spent[window.name] or 0
    Window.record(window, tokens, now)
    window.granted = window.granted + tokens
  end
end

-- Appends what is left of each quota to `list`.
function Ledger.list_left(ledger, charges, list)
  for _, id in ipairs(ledger.quotas) do
    local window, length = ledger.windows[id], #list
    list[length + 1], list[length + 2] = Window.left(window, max(charges[window.name] or 1, 1))
  end
end

-- Until when it must be stored, if its holders may be silent for `silence`.
function Ledger.needed_until(ledger, silence)
  local is_held = next(ledger.holders)
  ledger.kept_until = is_held and max(ledger.kept_until, now + silence) or 0
  local needed_until = max(ledger.paused_until, ledger.kept_until)
  for _, window in pairs(ledger.windows) do
    local if_started_last = window.pending > 0 and ledger.kept_until + window.period or 0
    needed_until = max(needed_until, Window.needed_until(window), if_started_last)
  end
  for _, waiter in ipairs(ledger.waiters) do needed_until = max(needed_until, waiter.expires_at) end
  return needed_until
end

