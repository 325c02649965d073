-- The backend's calls. ARGV is a function's name and its argument in JSON.
--
--   remote-llm:format            the version of this layout
--   remote-llm:documents:TABLE   hash of key to document
--   remote-llm:keys:TABLE        sorted set of those keys, to list them by prefix
--   remote-llm:log:LOG           list of entries; an entry's number is its position from 1, plus
--   remote-llm:trimmed:LOG       how many have been removed from its start
--   remote-llm:log:LOG:OWNER     sorted set of the numbers of that owner's entries
--   remote-llm:totals:SERIES     sorted set, by second, of all that was added up to its end

local DOLLARS, NANODOLLARS = 10, 11

local function key(...)
  return table.concat({ 'remote-llm', ... }, ':')
end

-- Lua's own conversion keeps only 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end

local function get(name, field)
  return redis.call('HGET', key('documents', name), field)
end

-- No UTF-8 text has the byte 255, so it sorts after every key with the prefix.
local function list(name, prefix)
  local found = redis.call('ZRANGEBYLEX', key('keys', name), '[' .. prefix, '(' .. prefix .. '\255')
  for index, field in ipairs(found) do
    found[index] = { field, get(name, field) }
  end
  return found
end

-- Gives the columns of a tally, then the row's second.
local function total(series, last)
  local row = redis.call('ZREVRANGEBYSCORE', key('totals', series), last, '-inf', 'WITHSCORES', 'LIMIT', 0, 1)
  return row[1] and cjson.decode(row[1]) or { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }, tonumber(row[2] or 0)
end

local function total_before(series, second)
  return (total(series, '(' .. digits(second)))
end

local function has_room(ceiling)
  local now, before = total(ceiling.series, '+inf'), total_before(ceiling.series, ceiling.since)
  local tokens = math.floor((now[2] - before[2]) * ceiling.cache_read_weight)
  for _, field in ipairs({ 1, 3, 4 }) do
    tokens = tokens + now[field] - before[field]
  end
  local nanodollars = (now[DOLLARS] - before[DOLLARS]) * 1e9 + now[NANODOLLARS] - before[NANODOLLARS]
  for _, hold in ipairs(list('holds', ceiling.series .. '/')) do
    local held = cjson.decode(hold[2])
    tokens, nanodollars = tokens + held[1], nanodollars + held[2]
  end
  return (ceiling.tokens == cjson.null or tokens < ceiling.tokens)
    and (ceiling.nanodollars == cjson.null or nanodollars < ceiling.nanodollars)
end

local function trimmed(log)
  return tonumber(redis.call('GET', key('trimmed', log)) or 0)
end

local writes = {}

function writes.Put(write)
  redis.call('HSET', key('documents', write.table), write.key, write.value)
  redis.call('ZADD', key('keys', write.table), 0, write.key)
end

function writes.Delete(write)
  redis.call('HDEL', key('documents', write.table), write.key)
  redis.call('ZREM', key('keys', write.table), write.key)
end

function writes.Append(write)
  local number = digits(trimmed(write.log) + redis.call('RPUSH', key('log', write.log), write.value))
  redis.call('ZADD', key('log', write.log, write.owner), number, number)
end

function writes.Amend(write)
  redis.call('LSET', key('log', write.log), write.number - trimmed(write.log) - 1, write.value)
end

function writes.Trim(write)
  redis.call('LTRIM', key('log', write.log), write.through - trimmed(write.log), -1)
  redis.call('SET', key('trimmed', write.log), digits(write.through))
  for _, owner in ipairs(write.owners) do
    redis.call('ZREMRANGEBYSCORE', key('log', write.log, owner), 0, write.through)
  end
end

function writes.Merge(write)
  local _, last = total(write.series, '(' .. digits(write['end']))
  redis.call('ZREMRANGEBYSCORE', key('totals', write.series), digits(write.start), '(' .. digits(last))
end

function writes.Add(write)
  local sums, latest = total(write.series, '+inf')
  for field, amount in ipairs(write.tally) do
    sums[field] = sums[field] + amount
  end
  sums[DOLLARS], sums[NANODOLLARS] = sums[DOLLARS] + math.floor(sums[NANODOLLARS] / 1e9), sums[NANODOLLARS] % 1e9
  for field, sum in ipairs(sums) do
    sums[field] = digits(sum)
  end
  local totals, second = key('totals', write.series), digits(math.max(latest, write.second))
  redis.call('ZREMRANGEBYSCORE', totals, second, second)
  redis.call('ZADD', totals, second, '[' .. table.concat(sums, ',') .. ']')
end

local functions = {}

-- The totals of format 1 have no costs. The store sums them again from the ledger.
function functions.format(known)
  if redis.call('GET', key('format')) == '1' then
    for _, totals in ipairs(redis.call('KEYS', key('totals', '*'))) do
      redis.call('UNLINK', totals)
    end
    redis.call('DEL', key('format'))
  end
  redis.call('SETNX', key('format'), known)
  return redis.call('GET', key('format'))
end

function functions.get(place)
  return get(place[1], place[2])
end

function functions.list(place)
  return list(place[1], place[2])
end

function functions.entries(query)
  local log, gone, found = key('log', query.log), trimmed(query.log), {}
  local last = gone + redis.call('LLEN', log)
  if query.before ~= cjson.null then
    last = math.min(last, query.before - 1)
  end
  if query.owner ~= cjson.null then
    local owned = key('log', query.log, query.owner)
    for index, number in ipairs(redis.call('ZREVRANGEBYSCORE', owned, last, 0, 'LIMIT', 0, query.limit)) do
      found[index] = { number, redis.call('LINDEX', log, number - gone - 1) }
    end
  elseif last > gone then
    local values = redis.call('LRANGE', log, math.max(last - gone - query.limit, 0), last - gone - 1)
    for index = 1, #values do
      found[index] = { last - index + 1, values[#values - index + 1] }
    end
  end
  return found
end

function functions.oldest(query)
  local name, after, limit = unpack(query)
  local gone = trimmed(name)
  local start = math.max(after - gone, 0)
  local found = redis.call('LRANGE', key('log', name), start, start + limit - 1)
  for index, value in ipairs(found) do
    found[index] = { gone + start + index, value }
  end
  return found
end

function functions.totals(points)
  for index, point in ipairs(points) do
    points[index] = total_before(point[1], point[2])
  end
  return points
end

-- A Redis that is out of memory lets a script go on once it has written anything. So a step is
-- refused whole or applied whole, never in part.
function functions.commit(step)
  for _, guard in ipairs(step.guards) do
    if (get(guard.table, guard.key) or cjson.null) ~= guard.expected then
      return false
    end
  end
  for _, ceiling in ipairs(step.ceilings) do
    if not has_room(ceiling) then
      return 0
    end
  end
  for _, write in ipairs(step.writes) do
    local kind, fields = next(write)
    writes[kind](fields)
  end
  return 1
end

return functions[ARGV[1]](cjson.decode(ARGV[2]))
