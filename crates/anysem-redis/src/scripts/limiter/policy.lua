-- The policy of a shared Limiter. Its setting is its limits, and the field `fleet` holds:
--
--   own           the limiter's ledger
--   sessions      the member of each session. A session ends with its member's lease, or its era
--   last_session  the id of the newest one
--   era, secret
--   keys_until    when the last of the keys' ledgers expires. The secret must last as long

local fleet

policy.layout = 'limiter-1'
-- The keys after these are ledgers, which come and go by themselves.
policy.own_keys = 3
-- Slots are counted in the ledgers. This is only the weight of a pause.
policy.capacity = 1

function policy.configure(setting)
  local packed = call('HGET', KEYS[1], 'fleet')
  fleet = packed and cmsgpack.unpack(packed)
    or { own = Ledger.new(), sessions = {}, keys_until = 0 }
  Ledger.set_limits(fleet.own, setting)
end

-- The order of the quotas means nothing.
function policy.canonical(setting)
  local quotas = {}
  for quota in string.gmatch(setting, ' %S+ %d+ %d+ %w+') do quotas[#quotas + 1] = quota end
  table.sort(quotas)
  return match(setting, '^%S+') .. table.concat(quotas)
end

function policy.memory()
  return max(Ledger.needed_until(fleet.own, 0), fleet.keys_until, now) - now
end

-- The summary is "SECRET PAUSED-UNTIL (WINDOW GRANTED COUNTING)...".
function policy.save()
  call('HSET', KEYS[1], 'fleet', cmsgpack.pack(fleet))
  local summary = fleet.secret .. ' ' .. int(fleet.own.paused_until)
  for _, id in ipairs(fleet.own.quotas) do
    local window = fleet.own.windows[id]
    local counting = window.spent + window.pending
    summary = format('%s %s %s %s', summary, id, int(window.granted), int(counting))
  end
  return summary
end

-- Nobody knows when the lost starts were made, so they count as made now.
function policy.recall(summary, is_first)
  local secret, paused_until, windows = match(summary, '^(%d+) (%d+)(.*)')
  -- A newcomer may have begun this state since. The fleet's jobs are hashed under the old secret,
  -- and none of its grants is among the newcomer's.
  if is_first and secret ~= fleet.secret then
    fleet.secret = secret
    for _, window in pairs(fleet.own.windows) do window.granted = 0 end
  end
  fleet.own.paused_until = max(fleet.own.paused_until, tonumber(paused_until))
  for id, granted, counting in string.gmatch(windows, ' (%S+ %d+) (%d+) (%d+)') do
    local window = fleet.own.windows[id]
    local lost = window and granted - window.granted or 0
    if lost > 0 then
      Window.record(window, min(lost, tonumber(counting)), now)
      window.granted = window.granted + lost
    end
  end
end

