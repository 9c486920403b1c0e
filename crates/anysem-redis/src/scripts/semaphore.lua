-- The policy of a semaphore. Its setting is the limit.

function policy.configure(setting) policy.capacity = tonumber(setting) end

function policy.take(weight, held) return held + weight <= policy.capacity end

function policy.memory() return 0 end

function policy.save() return '' end

function policy.recall() end


