-- KEYS: the bucket. ARGV: its capacity, and the tokens that it gains each second.
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local capacity, bucket = tonumber(ARGV[1]), redis.call('HMGET', KEYS[1], 'tokens', 'at')
local tokens = math.min(capacity, (bucket[1] or capacity) + (now - (bucket[2] or now)) * ARGV[2] / 1000)
local taken = tokens >= 1 and 1 or 0
redis.call('HSET', KEYS[1], 'tokens', tokens - taken, 'at', now)
return taken
