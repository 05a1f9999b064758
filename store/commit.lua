-- Applies a commit, or some of its changes of public keys, if the head and the format are as expected.
-- Returns whether it did, how many calls it made, and whether the dirty flag is set.
--
-- KEYS: head, format, log, complete, dirty, every key that a step names.
-- ARGV: the expected head ("" for none) and format, "1" if "complete" may exist, this script's
-- token, the tokens to take out of the dirty flag, and then the steps. A step is a command, a count and a shape,
-- followed by its arguments:
--   shape "public": one public key, then count words
--   shape "keys":   count keys
--   shape "pairs":  count keys, each with a value
--   shape "entry":  the log's lowest ID to keep, the new head and the log entry
--   shape "dirty":  nothing
--
-- Redis does not roll a script back, so the steps come in an order that a retry repairs: public keys,
-- then drops, then rows with the cursor and the head, then the log. But the retry may never come, or
-- be planned otherwise. So a commit that leaves public keys ahead of the rows adds its token to the
-- dirty flag, which keeps "complete" away until an audit has repaired them and takes those tokens out.

local KEYS, ARGV, call, calls = KEYS, ARGV, redis.pcall, 0 -- a burst takes thousands of steps, and locals are quicker
local function try(...)
  calls = calls + 1
  local reply = call(...)
  return type(reply) == 'table' and reply.err or nil, reply
end

local failure, found = try('MGET', KEYS[1], KEYS[2], KEYS[4], KEYS[5])
if failure then
  return {err = failure}
end
local log, head, format, complete, dirty = KEYS[3], found[1] or '', found[2], found[3], found[4] or ''
if head ~= ARGV[1] or (format and format ~= ARGV[2]) then
  return {0, calls, 0}
end

local function retract()
  if complete then
    complete = try('DEL', KEYS[4]) and try('UNLINK', KEYS[4]) -- DEL may be the very command that is refused
  end
end

local function setDirty(token)
  local refused
  if not dirty:find(token, 1, true) then
    dirty = dirty .. token
    refused = try('SET', KEYS[5], dirty)
  end
  retract()
  return refused
end

if ARGV[3] == '0' then
  retract()
end
if head == '' then
  try('DEL', log) -- entries left without a head belong to another history
end

local k, a, ahead = 6, 6, false
while a <= #ARGV do
  local command, count, shape = ARGV[a], tonumber(ARGV[a + 1]), ARGV[a + 2]
  a = a + 3
  if shape == 'public' then
    failure = try(command, KEYS[k], unpack(ARGV, a, a + count - 1))
    if failure and failure:find('WRONGTYPE') then -- it gives way, and then lacks its other members
      failure = setDirty(ARGV[4] .. ' type;') or try('DEL', KEYS[k]) or try(command, KEYS[k], unpack(ARGV, a, a + count - 1))
    end
    k, a, ahead = k + 1, a + count, ahead or not failure
  elseif shape == 'keys' then
    failure = try(command, unpack(KEYS, k, k + count - 1))
    k, ahead = k + count, ahead or not failure
  elseif shape == 'pairs' then
    local pairs = {}
    for i = 0, count - 1 do
      pairs[2 * i + 1], pairs[2 * i + 2] = KEYS[k + i], ARGV[a + i]
    end
    failure = try(command, unpack(pairs))
    k, a = k + count, a + count
  elseif shape == 'entry' then
    -- The head has moved, so a log that something else has written to must give way.
    local entry = {'XADD', log, 'MINID', ARGV[a], ARGV[a + 1], 'commit', ARGV[a + 2]}
    failure = try(unpack(entry))
    if failure and (failure:find('WRONGTYPE') or failure:find('equal or smaller')) then
      failure = try('DEL', log) or try(unpack(entry))
    end
    a, ahead = a + 3, false
  else
    failure = setDirty(ARGV[4] .. ';')
  end
  if failure then
    if ahead then
      setDirty(ARGV[4] .. ';')
      failure = failure .. ' (halfway through a commit)'
    end
    return {err = failure}
  end
end

local left = dirty:gsub('[^;]*;', function(token) return ARGV[5]:find(token, 1, true) and '' end)
if left == '' and dirty ~= '' then
  try('DEL', KEYS[5])
elseif left ~= dirty then
  try('SET', KEYS[5], left)
end
if left ~= '' then
  retract()
elseif ARGV[3] == '1' and not complete then
  try('SET', KEYS[4], '1')
end
return {1, calls, left == '' and 0 or 1}
