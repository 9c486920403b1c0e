-- A script is this file, then a rule, then line.lua.

local call = redis.call

local time = call('TIME')
-- Microseconds since 1970, which a Lua number holds exactly until the year 2255.
local now = time[1] * 1000000 + time[2]

-- Left to itself, Lua rounds long numbers and writes them with an exponent. '%d' is much quicker
-- than '%.0f', but holds only 31 bits on some servers.
local format = string.format
local function int(number) return format(number < 2 ^ 31 and '%d' or '%.0f', number) end

-- What a rule fills in:
--   configure(setting)          sets `capacity`, the most that one ticket may ask for
--   take(weight, held, waited)  true, or false and, if time alone will help, how long to wait
--   memory()                    for how much longer past grants matter
--   save(expires)               writes what the rule keeps for itself
local rule = {}

