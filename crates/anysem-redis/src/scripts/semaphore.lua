-- The rule of a semaphore. Its setting is the limit.

function rule.configure(setting) rule.capacity = tonumber(setting) end

function rule.take(weight, held) return held + weight <= rule.capacity end

function rule.memory() return 0 end

function rule.save() end

