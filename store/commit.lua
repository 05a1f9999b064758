-- Applies one commit if the head is unchanged. Returns 1, or 0 on a conflict.
--
-- KEYS: head, log, every key that a step names.
-- ARGV: the expected head ("" for none), then the steps. A step is a command, a
-- count and a shape, followed by its arguments:
--   shape "members": one key, then count members
--   shape "keys":    count keys
--   shape "pairs":   count keys, each with a value
-- and last the log's lowest ID to keep, the new head and the log entry.
--
-- Redis does not roll a script back, so the steps come in an order that a retry
-- repairs: sets, then drops, then rows, with the cursor and the head last.

local head, log = KEYS[1], KEYS[2]
if (redis.call('GET', head) or '') ~= ARGV[1] then
  return 0
end
if ARGV[1] == '' then
  redis.call('DEL', log) -- entries left without a head would outrank ours
end

local k, a, last = 3, 2, #ARGV - 3
while a <= last do
  local command, count, shape = ARGV[a], tonumber(ARGV[a + 1]), ARGV[a + 2]
  a = a + 3
  if shape == 'members' then
    redis.call(command, KEYS[k], unpack(ARGV, a, a + count - 1))
    k, a = k + 1, a + count
  elseif shape == 'keys' then
    redis.call(command, unpack(KEYS, k, k + count - 1))
    k = k + count
  else
    local pairs = {}
    for i = 0, count - 1 do
      pairs[2 * i + 1], pairs[2 * i + 2] = KEYS[k + i], ARGV[a + i]
    end
    redis.call(command, unpack(pairs))
    k, a = k + count, a + count
  end
end

redis.call('XADD', log, 'MINID', ARGV[last + 1], ARGV[last + 2], 'commit', ARGV[last + 3])
return 1
