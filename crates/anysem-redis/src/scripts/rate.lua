-- The policy of a rate limiter: the pace and the window of anysem's `Rate`. Its setting is
-- "tokens period-in-ns burst", or "tokens period-in-ns unpaced" for the window alone. Times are in
-- microseconds, and all but `last_start` and the log's count from now, because a Lua number has no
-- room for both a date and a fraction.

local MAX_CATCH_UP = 100000
-- A century is as good as for ever, and keeps every sum exact.
local FOREVER = 100 * 365 * 86400 * 1000000
-- Starts in the same slice of a period share a log entry, which bounds the log's length. They are
-- dated by the last of them, so a start may be held back by a slice but never goes too soon.
local SLICES = 1024

local log = KEYS[4]
local period, per_token, burst
local last_start, missing, lateness, spent, total
-- The entries at the front of the log that have left the window. They are removed last, because a
-- script cannot touch a key that it has emptied while the key's slot is being migrated.
local outdated = 0

-- Version 1 would pace such a rate, so it is stored under a version that older clients refuse.
policy.other_version = '1+unpaced'

function policy.configure(setting)
  local tokens, nanos, size = match(setting, '^(%d+) (%d+) (%w+)$')
  period, burst = math.min(nanos / 1000, FOREVER), tonumber(size)
  per_token, policy.capacity = period / tokens, tokens + (burst or 1) - 1
  if not burst then policy.version = policy.other_version end
  policy.horizon = math.max(period, (burst or 0) * per_token)

  local own = call('HMGET', KEYS[1], 'last_start', 'missing', 'lateness', 'spent', 'total')
  last_start, missing = tonumber(own[1] or 0), tonumber(own[2] or 0)
  lateness, spent = tonumber(own[3] or 0), tonumber(own[4] or 0)
  -- Earlier releases count their starts in `spent` alone.
  total = math.max(own[5] or 0, spent)
  -- If the log alone was deleted, all of its starts count as made with the last one.
  if spent > 0 and call('EXISTS', log) == 0 then
    call('RPUSH', log, int(last_start) .. ' ' .. int(spent))
  end
end

local function bucket_full_at() return last_start - now + missing * per_token end

local function parse(entry)
  local start, cost = match(entry, '^(%d+) (%d+)$')
  return tonumber(start), tonumber(cost)
end

-- When the window holds no more than `room` tokens. Forgets the starts that have left it.
local function window_down_to(room)
  local due = -math.huge
  while spent > 0 do
    local start, cost = parse(call('LINDEX', log, int(outdated)))
    if start - now + period > 0 then break end
    if spent > room then due = start - now + period end
    outdated, spent = outdated + 1, spent - cost
  end
  local excess = spent - room
  if excess <= 0 then return due end
  for _, entry in ipairs(call('LRANGE', log, int(outdated), int(outdated + excess - 1))) do
    local start, cost = parse(entry)
    excess = excess - cost
    if excess <= 0 then return start - now + period end
  end
end

local function record(cost)
  local slice = period / SLICES
  if spent > 0 and math.floor(now / slice) <= math.floor(last_start / slice) then
    local start, earlier = parse(call('LINDEX', log, '-1'))
    call('LSET', log, '-1', int(math.max(start, now)) .. ' ' .. int(earlier + cost))
  else
    call('RPUSH', log, int(now) .. ' ' .. int(cost))
  end
  last_start, spent, total = now, spent + cost, total + cost
end

function policy.take(cost, _, waited)
  local full_at = bucket_full_at()
  local paced = burst and full_at - math.max(burst - cost, 0) * per_token or -math.huge
  local due = math.max(paced, window_down_to(policy.capacity - cost))
  if due > 0 then return false, math.min(math.ceil(due), FOREVER) end

  if not burst then
    -- The bucket only matters if a paced rate is set later.
    full_at, lateness = 0, 0
  elseif waited then
    -- Time that a waiter lost to its timer and the network is made up for. Idle time is not.
    full_at = math.max(full_at, due, -MAX_CATCH_UP)
    lateness = math.max(-full_at, 0)
  elseif -full_at > lateness then
    full_at, lateness = 0, 0
  end
  missing = full_at / per_token + cost
  record(cost)
  return true
end

function policy.memory()
  return math.min(math.max(last_start - now + period, bucket_full_at(), 0), FOREVER)
end

function policy.save(expires)
  local start, bucket = int(last_start), format('%.17g', missing)
  local window, sum = int(spent), int(total)
  call('HSET', KEYS[1], 'last_start', start, 'missing', bucket, 'lateness', int(lateness),
    'spent', window, 'total', sum)
  call('PEXPIREAT', log, expires)
  if outdated > 0 then call('LPOP', log, int(outdated)) end
  return format('%s %s %s %s', start, bucket, window, sum)
end

-- Nobody knows when the lost starts were made, so they count as made with the last one.
function policy.recall(summary)
  local start, bucket, window, sum = numbers(summary)
  if start - now + policy.horizon <= 0 then return end
  if start > last_start then last_start, missing = start, bucket end
  local lost = math.min(sum - total, window)
  if lost <= 0 then return end
  call('RPUSH', log, int(last_start) .. ' ' .. int(lost))
  spent, total = spent + lost, sum
end

