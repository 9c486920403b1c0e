-- A script is these files in a row. Each uses the names of those before it.
--
--   prelude.lua                 the clock
--   semaphore.lua or rate.lua   the policy: when a request may go
--   leases.lua                  reads the name's state, and keeps its leased requests
--   recovery.lua                notices that the state was lost or has moved, and pauses grants
--   queue.lua                   the operations
--   reply.lua                   writes the state back, and answers
--
-- A Limiter's policy is window.lua, ledger.lua, turns.lua and policy.lua in limiter/. Its operation
-- is exchange.lua there, in place of queue.lua.
--
-- KEYS   state, leases, queue, then the policy's own
-- ARGV   operation, the setting to use if none is stored, lease in ms, the client's field, its
--        generation, the server's run id, its memento in three parts, then the operands
--
-- The keys and messages are a stored format: KEY-LAYOUT.md describes them.

local call = redis.call

local time = call('TIME')
-- Microseconds since 1970, which a Lua number holds exactly until the year 2255.
local now = time[1] * 1000000 + time[2]

-- Left to itself, Lua rounds long numbers and writes them with an exponent. '%d' is much quicker
-- than '%.0f', but holds only 31 bits on some servers.
local format, match, tonumber = string.format, string.match, tonumber
local function int(number)
  if number < 1e9 then return format('%d', number) end
  if number < 2 ^ 53 then return format('%d%09d', (number - number % 1e9) / 1e9, number % 1e9) end
  return format('%.0f', number)
end

-- Taking the clock as a floor keeps numbers rising after the keys are lost.
local function after(number) return int(math.max(number + 1, now)) end

local function numbers(text)
  local list = {}
  for word in string.gmatch(text, '%S+') do list[#list + 1] = tonumber(word) end
  return unpack(list)
end

-- What a policy fills in:
--   configure(setting)          sets `capacity`, the most that one request may ask for. It may set
--                               `version`, if the setting needs another layout version, and
--                               `horizon`, the time for which a grant counts, if it is not held
--   take(weight, held, waited)  true, or false and, if time alone will help, how long to wait
--   memory()                    for how much longer past grants matter
--   save(expires)               writes what the policy keeps for itself, and gives a summary of it
--   recall(summary, is_first)   makes up for what a client's summary has and the server has lost.
--                               The first client is the one that showed the loss
--   canonical(setting)          if settings can be written in several ways, one of them
local policy = {}

