-- Applies one commit if the head and the format are as expected. Returns 1, or 0
-- on a conflict.
--
-- KEYS: head, format, log, every key that a step names.
-- ARGV: the expected head ("" for none) and format, then the steps. A step is a
-- command, a count and a shape, followed by its arguments:
--   shape "members": one key, then count members
--   shape "keys":    count keys
--   shape "pairs":   count keys, each with a value
-- and last the log's lowest ID to keep, the new head and the log entry.
--
-- Redis does not roll a script back, so the steps come in an order that a retry
-- repairs: sets, then drops, then rows, with the cursor and the head last.

local log = KEYS[3]
local head, format = unpack(redis.call('MGET', KEYS[1], KEYS[2]))
if (head or '') ~= ARGV[1] or (format and format ~= ARGV[2]) then
  return 0
end
if ARGV[1] == '' then
  redis.call('DEL', log) -- entries left without a head belong to another history
end

local k, a, last = 4, 3, #ARGV - 3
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

local function append(call)
  return call('XADD', log, 'MINID', ARGV[last + 1], ARGV[last + 2], 'commit', ARGV[last + 3])
end

-- The head has moved, so a log that something else has written to must give way.
local failure = append(redis.pcall).err
if failure then
  if failure:find('WRONGTYPE') or failure:find('equal or smaller') then
    redis.call('DEL', log)
  end
  append(redis.call)
end
return 1
