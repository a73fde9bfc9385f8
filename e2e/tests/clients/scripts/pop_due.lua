-- KEYS: jobs by the millisecond at which they are due.
local time = redis.call('TIME')
local job = redis.call('ZRANGEBYSCORE', KEYS[1], '-inf', time[1] * 1000 + math.floor(time[2] / 1000), 'LIMIT', 0, 1)[1]
if job then redis.call('ZREM', KEYS[1], job) end
return job
