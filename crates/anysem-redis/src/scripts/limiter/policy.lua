-- The policy of a shared Limiter. Its setting is its limits, and the field `fleet` holds:
--
--   own           the limiter's ledger
--   sessions      the member of each session. A session ends with its member's lease, or its era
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
  fleet = packed and cmsgpack.unpack(packed) or { own = Ledger.new(), sessions = {}, keys_until = 0 }
  Ledger.set_limits(fleet.own, setting)
end

function policy.memory() return max(Ledger.needed_until(fleet.own, 0), fleet.keys_until, now) - now end

-- The summary is "PAUSED-UNTIL (WINDOW GRANTED HELD)...".
function policy.save()
  call('HSET', KEYS[1], 'fleet', cmsgpack.pack(fleet))
  local summary = int(fleet.own.paused_until)
  for _, id in ipairs(fleet.own.quotas) do
    local window = fleet.own.windows[id]
    summary = format('%s %s %s %s', summary, id, int(window.granted), int(window.spent + window.pending))
  end
  return summary
end

-- Nobody knows when the lost starts were made, so they count as made now.
function policy.recall(summary)
  fleet.own.paused_until = max(fleet.own.paused_until, tonumber(match(summary, '^%d+')))
  for id, granted, held in string.gmatch(summary, ' (%S+ %d+) (%d+) (%d+)') do
    local window = fleet.own.windows[id]
    local lost = window and granted - window.granted or 0
    if lost > 0 then
      Window.record(window, min(lost, tonumber(held)), now)
      window.granted = window.granted + lost
    end
  end
end

