-- Lists an instance as alive, and gives the time in microseconds and the number of those that are.
local instance, lifetime = ARGV[1], tonumber(ARGV[2])
local time = redis.call('TIME')
local millis = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[1], millis + lifetime, instance)
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, millis)
redis.call('PEXPIRE', KEYS[1], lifetime)
return { time[1] * 1000000 + time[2], redis.call('ZCARD', KEYS[1]) }
