-- Keeps the limit when the server forgets, through a restart, a flush or a failover.
--
-- Every reply carries a *memento* of the state, which the client sends back with its next call. A
-- memento that the state cannot account for shows a loss, and so does a state that was last used
-- on another server. Then a new *era* begins with a *pause*, during which nothing is granted and
-- clients claim the permits and places that they have. The pause lasts for the longest lease, by
-- when every earlier holder has claimed or stopped. It ends sooner if nobody can be missing:
--
--   * Every *member* has checked in. A member is a client with the name open. The members are known
--     only if the state came along, and if no memento tells of one that joined later.
--   * Or the whole limit has been claimed.
--
-- Members and the pause are stored as granted requests, the first with no weight and the second
-- with all of it. So the scripts of earlier releases end their leases, and respect a semaphore's
-- pause.

-- The status of a grant whose token does not matter.
local GRANTED = '1'

-- The record is "ERA JOINED CHANGED LONGEST": when the era began, when the last member joined, when
-- the setting last changed, and the longest lease in use. A memento is the record, the last token,
-- and "EXPIRES MOST SUMMARY": the keys' expiry, the most weight that may be held, and the policy's
-- own.
local record, known_token = stored[9], ARGV[8]
local has_moved = stored[8] and stored[8] ~= ARGV[6]
local lacks_tokens = known_token ~= last_token and tonumber(known_token) > tonumber(last_token)
local change, pause, era = 0

-- depart(id)                              removes a request or a member, and gives its status
-- check_in(id)                            adds or renews a member, which has no more claims
-- claim(id, weight, status, arrival)      puts a request back if it may, and gives its status
-- save_recovery()                         writes the record and the pause, and gives its end
-- change_setting(new)                     changes the setting, and dates that
local depart, check_in, claim, save_recovery, change_setting = remove

-- Most calls find the state as their client last saw it, and have no use for any of this.
local is_as_remembered = record == ARGV[7] and not has_moved and not lacks_tokens
  and stored[10] == setting and not stored[11]
if is_as_remembered and (is_entering or operation == 'leave') then
  policy.configure(setting)
else
  local PAUSE, MEMBER = 'pause', ' member'
  -- How long a pause goes on once nobody seems to be missing, in ms. It is for a client that joined
  -- on the old primary at the last moment.
  local GRACE = 1000

  local began, joined, changed, longest = numbers(record or '0 0 0 0')
  -- The longest lease stands until `longest_until`, unless its client renews it.
  local longest_until, is_recovered = numbers(record and call('HGET', state, 'notes') or '0 0')
  local known = {}
  known.began, known.joined, known.changed, known.longest = numbers(ARGV[7])
  known.expires, known.most, known.summary = match(ARGV[9], '^(%d+) (%d+) ?(.*)')

  -- Earlier releases change the setting without dating it.
  if stored[10] and stored[10] ~= setting then changed = math.max(changed + 1, now) end
  -- A client numbers its changes, so that a second copy cannot undo what another client set since.
  change = operation == 'set' and tonumber(ARGV[FIRST_OPERAND]) or 0
  if change > last_change then
    setting, changed = ARGV[2], math.max(changed + 1, known.changed + 1, now)
  elseif change == 0 and known.changed > changed then
    setting, changed = ARGV[2], known.changed
  end
  policy.configure(setting)

  -- While the script runs, the pause is no request but this table.
  if stored[11] then
    remove(PAUSE)
    local _, _, ends, latest, roll, absent, unclaimed, most = numbers(stored[11])
    pause = ends > now_ms and {
      -- When it ends as things stand, and at the latest.
      ends = ends, latest = latest,
      -- What `joined` was when it began, and how many members have yet to check in, if that is
      -- known.
      roll = roll, absent = absent >= 0 and absent,
      -- The most weight that can have been held, and how much of it may still be claimed, if any.
      most = most, unclaimed = unclaimed >= 0 and unclaimed,
    }
  end

  -- Once the keys were due to expire, their absence shows nothing.
  local remembers = tonumber(known.expires) > now_ms
  -- The state is an older copy of itself, or else was made anew.
  local is_stale = has_moved
    or record and (known.began > began or known.began == began and lacks_tokens)
  local is_lost = was_damaged or remembers and known.began ~= began and is_recovered == 0
  if is_stale or is_lost or not record then
    began = math.max(began + 1, known.began + 1, now)
    is_recovered = (is_stale or is_lost) and 1 or 0
  end
  era = int(began)

  local has_news = remembers and (is_stale or known.began ~= began)
  if has_news and known.longest > longest then
    longest, longest_until = known.longest, now_ms + known.longest
  end
  local length = math.min(math.max(longest, lease), (policy.horizon or math.huge) / 1000)
  local latest = math.ceil(began / 1000 + length)

  if is_stale or is_lost then
    local ids, members, absent = call('ZRANGE', leases, '0', '-1'), {}, 0
    for _, id in ipairs(ids) do
      if select(3, find(id)) == MEMBER then
        members[match(id, '^[^.]*')], absent = id, absent + 1
        -- Its last renewal may be among what was lost.
        call('ZADD', leases, 'GT', int(latest), id)
        wake(id, QUEUED, 0)
      end
    end
    -- A stale state may have permits that were released since. Members claim the ones that they
    -- have.
    for _, id in ipairs(is_stale and ids or {}) do
      local member = members[match(id, '^[^.]*')]
      if member and member ~= id then remove(id) end
    end
    -- With no member, none would have heard of a later one. A rate goes on all the same, since it
    -- has no holders to wait for.
    local knows_members = not is_lost and (not pause or pause.absent)
      and (absent > 0 or policy.horizon)
    -- A client that could not tell may have been given an earlier holder's permit.
    local takes_claims = is_stale or was_damaged or last_token == '0'
    -- No weight bounds what a rate has granted.
    local most = policy.horizon and 2 ^ 52 or policy.capacity
    pause = {
      ends = latest, latest = latest, roll = joined, absent = knows_members and absent,
      most = most, unclaimed = takes_claims and most,
    }
  end

  if has_news then
    -- Tokens go on rising, even on a server whose clock is behind.
    if lacks_tokens then last_token = known_token end
    policy.recall(known.summary, is_stale or is_lost)
  end
  if has_news and pause then
    if known.joined > pause.roll then pause.absent = false end
    pause.latest = math.max(pause.latest, latest)
    local more = math.max(known.most - pause.most, 0)
    pause.most, pause.unclaimed = pause.most + more, pause.unclaimed and pause.unclaimed + more
  end

  function depart(id)
    local status, note = remove(id)
    if pause and pause.absent and note == MEMBER and status ~= era then
      pause.absent = pause.absent - 1
    end
    return status
  end

  function check_in(id)
    if depart(id) == GONE then
      joined = math.max(joined + 1, now)
      -- So that somebody's memento tells of the new member, should the server forget it.
      if holders + waiters > 0 then wake(call('ZRANGE', leases, '0', '0')[1], QUEUED, 0) end
    end
    add(id, 0, era .. MEMBER, now_ms + lease)
    if lease >= longest or longest_until < now_ms then
      longest, longest_until = lease, now_ms + lease
    end
  end

  function claim(id, weight, status, arrival)
    if not pause or status == QUEUED and not queue then return GONE end
    if status ~= QUEUED then
      if not pause.unclaimed or weight > pause.unclaimed then return GONE end
      pause.unclaimed = pause.unclaimed - weight
    end
    return add(id, weight, status, now_ms + lease, arrival)
  end

  function change_setting(new) setting, changed = new, math.max(changed + 1, now) end

  function save_recovery()
    record = format('%s %s %s %s', era, int(joined), int(changed), int(longest))
    call('HSET', state, 'version', policy.version or VERSION, 'setting', setting, 'dated', setting,
      'era', record, 'notes', int(longest_until) .. ' ' .. is_recovered, 'server', ARGV[6])
    if not pause then return 0 end
    local is_settled = pause.absent == 0 or pause.unclaimed == 0
    local ends = is_settled and math.min(pause.ends, now_ms + GRACE) or pause.latest
    if ends < pause.ends and waiters > 0 then
      wake(call('ZRANGE', queue, '0', '0')[1], QUEUED, (ends - now_ms) * 1000)
    end
    local status = table.concat({ GRANTED, int(ends), int(pause.latest), int(pause.roll),
      int(pause.absent or -1), int(pause.unclaimed or -1), int(pause.most) }, ' ')
    add(PAUSE, policy.capacity, status, ends)
    return ends
  end
end

