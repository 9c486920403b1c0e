-- A script is this file, then a policy (semaphore.lua or rate.lua), then queue.lua.

local call = redis.call

local time = call('TIME')
-- Microseconds since 1970, which a Lua number holds exactly until the year 2255.
local now = time[1] * 1000000 + time[2]

-- Left to itself, Lua rounds long numbers and writes them with an exponent. '%d' is much quicker
-- than '%.0f', but holds only 31 bits on some servers.
local format = string.format
local function int(number) return format(number < 2 ^ 31 and '%d' or '%.0f', number) end

-- What a policy fills in:
--   configure(setting)          sets `capacity`, the most that one request may ask for, and
--                               may set `version`, if the setting needs another layout version
--   take(weight, held, waited)  true, or false and, if time alone will help, how long to wait
--   memory()                    for how much longer past grants matter
--   save(expires)               writes what the policy keeps for itself
local policy = {}

