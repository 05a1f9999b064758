-- Applies a commit, or some of its set changes, if the head and the format are as
-- expected. Returns 0 on a conflict, 2 if it also dropped the key "complete", else 1.
--
-- KEYS: head, format, log, complete, every key that a step names.
-- ARGV: the expected head ("" for none) and format, "1" if "complete" may stay,
-- then the steps. A step is a command, a count and a shape, followed by its arguments:
--   shape "members": one key, then count members
--   shape "keys":    count keys
--   shape "pairs":   count keys, each with a value
--   shape "entry":   the log's lowest ID to keep, the new head and the log entry
--
-- Redis does not roll a script back, so the steps come in an order that a retry
-- repairs: sets, then drops, then rows with the cursor and the head, then the log.

local log, result = KEYS[3], 1
local head, format, complete = unpack(redis.call('MGET', KEYS[1], KEYS[2], KEYS[4]))
if (head or '') ~= ARGV[1] or (format and format ~= ARGV[2]) then
  return 0
end
if complete and ARGV[3] ~= '1' then
  redis.call('DEL', KEYS[4])
  result = 2
end
if ARGV[1] == '' then
  redis.call('DEL', log) -- entries left without a head belong to another history
end

local function append(call, at)
  return call('XADD', log, 'MINID', ARGV[at], ARGV[at + 1], 'commit', ARGV[at + 2])
end

local k, a = 5, 4
while a <= #ARGV do
  local command, count, shape = ARGV[a], tonumber(ARGV[a + 1]), ARGV[a + 2]
  a = a + 3
  if shape == 'members' then
    redis.call(command, KEYS[k], unpack(ARGV, a, a + count - 1))
    k, a = k + 1, a + count
  elseif shape == 'keys' then
    redis.call(command, unpack(KEYS, k, k + count - 1))
    k = k + count
  elseif shape == 'pairs' then
    local pairs = {}
    for i = 0, count - 1 do
      pairs[2 * i + 1], pairs[2 * i + 2] = KEYS[k + i], ARGV[a + i]
    end
    redis.call(command, unpack(pairs))
    k, a = k + count, a + count
  else
    -- The head has moved, so a log that something else has written to must give way.
    local failure = append(redis.pcall, a).err
    if failure then
      if failure:find('WRONGTYPE') or failure:find('equal or smaller') then
        redis.call('DEL', log)
      end
      append(redis.call, a)
    end
    a = a + 3
  end
end
return result
