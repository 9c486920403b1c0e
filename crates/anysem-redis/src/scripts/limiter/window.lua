-- One period of a quota: the log of its starts, and its pace. Times are in microseconds.
--
--   name, period, most    no period may hold more than `most` tokens
--   burst, per_token      the pace. `per_token` is 0 if there is none
--   log, spent            { time, tokens, time, tokens, ... }, oldest first, and its sum
--   pending               tokens that were granted, but whose start has not been reported
--   granted               all that were ever granted
--   full_at, busy_until   when the pace's bucket is full again, and until when it may catch up
--   server_most, server_until    what an upstream server lets `granted` reach, and until when
--   retired_at            when it may go, if it is no longer among the limits

local max, min, floor, ceil = math.max, math.min, math.floor, math.ceil

-- A pace makes up for this much time that was lost while a process came for its turn.
local CATCH_UP = 100000
-- A century is as good as for ever, and keeps every sum exact.
local FOREVER = 100 * 365 * 86400 * 1000000
-- Starts in the same slice of a period share a log entry, which bounds the log's length. They are
-- dated by the last of them, so a start may be held back by a slice but never goes too soon.
local SLICES = 128

local Window = {}

function Window.new(name, period)
  return {
    name = name, period = period, per_token = 0, log = {}, spent = 0, pending = 0, granted = 0,
    full_at = 0, busy_until = 0, server_most = 0, server_until = 0,
  }
end

function Window.set_rate(window, tokens, burst)
  local per_token = burst and window.period / tokens or 0
  -- The tokens that the bucket lacks come back at the new pace.
  if window.full_at > now and window.per_token > 0 then
    window.full_at = now + (window.full_at - now) * per_token / window.per_token
  end
  window.per_token, window.burst = per_token, burst or tokens
  window.most = tokens + (burst or 1) - 1
end

function Window.record(window, tokens, time)
  if tokens == 0 then return end
  local log, slice = window.log, window.period / SLICES
  local last = #log - 1
  if last > 0 and floor(time / slice) <= floor(log[last] / slice) then
    log[last], log[last + 1] = max(log[last], time), log[last + 1] + tokens
  else
    log[last + 2], log[last + 3] = time, tokens
  end
  window.spent = window.spent + tokens
end

function Window.age(window)
  local log, first = window.log, 1
  while log[first] and log[first] + window.period <= now do
    window.spent, first = window.spent - log[first + 1], first + 2
  end
  if first > 1 then window.log = { unpack(log, first) } end
end

function Window.refill_from(window)
  return max(window.full_at, now < window.busy_until and now - CATCH_UP or now)
end

-- Takes tokens from the bucket, or gives them back if they are negative.
function Window.pace(window, tokens)
  window.full_at = Window.refill_from(window) + tokens * window.per_token
end

-- Tokens that have left the period are not refunded.
function Window.refund(window, tokens, started_at)
  if started_at + window.period <= now then return end
  local log, entry = window.log, #window.log - 1
  while entry > 1 and log[entry - 2] >= started_at do entry = entry - 2 end
  if entry < 1 then return end
  tokens = min(tokens, log[entry + 1])
  log[entry + 1], window.spent = log[entry + 1] - tokens, window.spent - tokens
  Window.pace(window, -tokens)
end

-- How long until `cost` can follow `ahead` tokens.
function Window.wait(window, ahead, cost)
  local due = Window.refill_from(window) + (ahead - max(window.burst - cost, 0)) * window.per_token
  local log, excess = window.log, window.spent + window.pending + ahead + cost - window.most
  for entry = 1, #log, 2 do
    if excess <= 0 then break end
    excess, due = excess - log[entry + 1], max(due, log[entry] + window.period)
  end
  if excess > 0 then due = max(due, now + window.period) end
  if window.granted + ahead + cost > window.server_most then due = max(due, window.server_until) end
  return min(ceil(max(due - now, 0)), FOREVER)
end

-- The tokens that could be granted now, and how long until there are enough for one more `cost`.
function Window.left(window, cost)
  local tokens = min(window.burst, window.most - window.spent - window.pending)
  if window.per_token > 0 then
    tokens = min(tokens, window.burst - (Window.refill_from(window) - now) / window.per_token)
  end
  if now < window.server_until then tokens = min(tokens, window.server_most - window.granted) end
  tokens = max(floor(tokens), 0)
  local wanted = min((floor(tokens / cost) + 1) * cost, max(cost, window.burst))
  return tokens, Window.wait(window, 0, wanted)
end

-- Until when its past matters.
function Window.needed_until(window)
  local last = window.log[#window.log - 1]
  local log_ends = last and last + window.period or 0
  return min(max(log_ends, window.full_at, window.server_until), now + FOREVER)
end

