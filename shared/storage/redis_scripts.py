"""This module holds the scripts that Redis runs for the state, and so defines the state's layout there.

Each script's first argument is the scope's namespace, `PREFIX:2:SCOPE:`. These keys follow it:

    fences            a hash from each partition to its fence
    commits           how many commits the server has taken
    positions         a hash from each partition to its Position
    timers:PARTITION  a sorted set of keys, by when they are due
    table:TABLE       a hash from each of the table's keys to all its fields, as one MessagePack map
    buckets:TABLE     in place of that for the BUCKETED tables, a hash from a number to the maps of a few keys
    large:TABLE:KEY   a hash of the fields of a key that has outgrown its map, which is then an empty string

A Redis key for each row would cost more than most rows hold. A map is rewritten whole, so it is kept small. Keys and
fields are abbreviated, and values compressed, before they get here.

Even an entry in a hash costs 40 bytes and its key, and an identifier is a long key. So the tables that grow with every
resource keep only a digest of each key, and put several keys in one entry. They add one bucket at a time, by linear
hashing. Such a table that is found stored as `table:TABLE` stays so.

Rows arrive as one MessagePack argument and leave as one MessagePack reply. The scripts never decode a field or a value:
they find where each item ends, and store it with its header. Redis's own decoder lacks MessagePack's binary type.
"""

from febris.shared.storage.redis_server import Script

BUCKETED = (
    *(f"scoring:{table}" for table in ("records", "names", "held", "watching")),
    *(f"ledger:{table}" for table in ("current", "subjects", "cards")),
    "write-back:deliveries",
)
"""The keys of these tables, each named with its scope, cannot be listed or counted. It is part of the stored format."""

# Deleting a key that never exists does nothing on a primary, and fails on a replica, whose rows may be out of date.
_ON_A_PRIMARY = """
local space = ARGV[1]
redis.call('DEL', space)
"""

# Replacing that key does nothing either, and fails on a server that is out of memory too.
_WITH_ROOM = """
local space = ARGV[1]
redis.call('SET', space, '', 'XX')
"""

_MESSAGEPACK = """
local byte, sub, NIL = string.byte, string.sub, '\\192'

-- Return where the content of the text, binary or nil at `at` begins, and where the next item does.
local function span(packed, at)
    local tag = byte(packed, at)
    if tag <= 0xc0 then return at + 1, at + 1 + tag % 32 end
    if tag == 0xc4 or tag == 0xd9 then return at + 2, at + 2 + byte(packed, at + 1) end
    local length, first = struct.unpack((tag == 0xc5 or tag == 0xda) and '>I2' or '>I4', packed, at + 1)
    return first, first + length
end

local function item(packed, at)
    local _, after = span(packed, at)
    return sub(packed, at, after - 1), after
end

local function text(packed, at)
    local first, after = span(packed, at)
    return sub(packed, first, after - 1), after
end

-- Return where the first element of an array begins.
local function elements(packed)
    local tag = byte(packed, 1)
    return tag == 0xdc and 4 or tag == 0xdd and 6 or 2
end

-- Iterate over an array of rows. The field and the value keep their headers.
local function rows(packed)
    local at = elements(packed)
    return function()
        if at > #packed then return nil end
        local name, key, field, value
        name, at = text(packed, at + 1)
        key, at = text(packed, at)
        field, at = item(packed, at)
        value, at = item(packed, at)
        return name, key, field, value
    end
end
"""

# A bucket is a string of entries. Each has 96 bits of a key's SHA-1, the length of its map in two bytes, and the map.
_BUCKETS = """
local BYTES_PER_BUCKET, DIGEST, HEADER = 1024, 12, 14

local function digest_of(key)
    local hex = redis.sha1hex(key)
    return struct.pack('>I6I6', tonumber(sub(hex, 1, 12), 16), tonumber(sub(hex, 13, 24), 16))
end

-- Return which of `count` buckets a digest belongs in. One more bucket takes its keys from just one other.
local function bucket_of(digest, count)
    local _, bits = math.frexp(count - 1)
    local number = struct.unpack('>I4', digest) % 2 ^ bits
    return string.format('%d', number < count and number or number - 2 ^ (bits - 1))
end

local function entry_end(bucket, at) return at + HEADER + struct.unpack('>I2', bucket, at + DIGEST) end

local function store(hash, number, bucket)
    if bucket == '' then redis.call('HDEL', hash, number) else redis.call('HSET', hash, number, bucket) end
end

local function add_bucket(home)
    local new, old = tostring(home.count), bucket_of(struct.pack('>I4', home.count), home.count)
    local bucket, at, parts = redis.call('HGET', home.hash, old) or '', 1, {[old] = '', [new] = ''}
    home.count = home.count + 1
    while at <= #bucket do
        local entry = sub(bucket, at, entry_end(bucket, at) - 1)
        local number = bucket_of(entry, home.count)
        parts[number], at = parts[number] .. entry, at + #entry
    end
    store(home.hash, old, parts[old])
    store(home.hash, new, parts[new])
    redis.call('HSET', home.hash, 'buckets', home.count)
end

-- This is `find` for a bucketed table.
local function find_in_bucket(home, key)
    local digest = digest_of(key)
    local number = bucket_of(digest, home.count)
    local bucket, at = redis.call('HGET', home.hash, number) or '', 1
    repeat -- A map may hold the same bytes, so a match counts only where an entry begins.
        local match = string.find(bucket, digest, at, true) or #bucket + 1
        if match > #bucket then at = match end
        while at < match do at = entry_end(bucket, at) end
    until at == match
    local found = at <= #bucket
    local after = found and entry_end(bucket, at) or at
    return found and sub(bucket, at + HEADER, after - 1), function(map)
        local entry = map and digest .. struct.pack('>I2', #map) .. map or ''
        store(home.hash, number, sub(bucket, 1, at - 1) .. entry .. sub(bucket, after))
        local bytes = redis.call('HINCRBY', home.hash, 'bytes', string.format('%d', #entry - (after - at)))
        if bytes > BYTES_PER_BUCKET * home.count then add_bucket(home) end
    end
end
"""

_IS_BUCKETED = "local BUCKETED = {" + ", ".join(f"['{table}'] = true" for table in BUCKETED) + "}"

_KEYS = """
local MOST_FIELDS, MOST_BYTES = 15, 2048
local scope, homes = string.match(space, ':2:([^:]+:)$'), {}

-- Return the hash that holds a table and, if the table is bucketed, its count of buckets.
local function home_of(name)
    if not homes[name] then
        local home = {hash = space .. 'table:' .. name}
        if BUCKETED[scope .. name] and redis.call('EXISTS', home.hash) == 0 then
            home.hash = space .. 'buckets:' .. name
            home.count = tonumber(redis.call('HGET', home.hash, 'buckets') or 1)
        end
        homes[name] = home
    end
    return homes[name]
end

-- Return a key's map or false, and a function that replaces the map. Given nothing, that function deletes the key.
local function find(name, key)
    local home = home_of(name)
    if home.count then return find_in_bucket(home, key) end
    return redis.call('HGET', home.hash, key), function(map)
        if map then redis.call('HSET', home.hash, key, map) else redis.call('HDEL', home.hash, key) end
    end
end

local function large(name, key) return space .. 'large:' .. name .. ':' .. key end

-- Return a map's fields and values in turn, less one field, and whether it had that field.
local function without(map, unwanted)
    local kept, at, had, field, value = {}, 2, false
    while map and at <= #map do
        field, at = item(map, at)
        value, at = item(map, at)
        if field == unwanted then had = true else kept[#kept + 1] = field; kept[#kept + 1] = value end
    end
    return kept, had
end

local function write_large(own, field, value, replace)
    if value ~= NIL then redis.call('HSET', own, field, value)
    elseif redis.call('HDEL', own, field) == 1 and redis.call('EXISTS', own) == 0 then replace() end
end

local function write(name, key, field, value)
    local before, replace = find(name, key)
    if before == '' then return write_large(large(name, key), field, value, replace) end
    local kept, had = without(before, field)
    if value ~= NIL then kept[#kept + 1] = field; kept[#kept + 1] = value
    elseif not had then return
    elseif #kept == 0 then return replace() end
    local count, body = #kept / 2, table.concat(kept)
    local is_shared = count > 1 or home_of(name).count
    if count > MOST_FIELDS or (is_shared and #body > MOST_BYTES) then
        redis.call('HSET', large(name, key), unpack(kept))
        replace('')
    else
        replace(string.char(0x80 + count) .. body)
    end
end
"""

_TABLES = _IS_BUCKETED + _BUCKETS + _KEYS

# ARGV: namespace, partition, fence, next fence, position, rows, (timer's key, when it is due)...
COMMIT = Script(
    _WITH_ROOM,
    _MESSAGEPACK,
    _TABLES,
    """
local partition = ARGV[2]
if redis.call('HGET', space .. 'fences', partition) ~= ARGV[3] then return 0 end
redis.call('HSET', space .. 'fences', partition, ARGV[4])
redis.call('INCR', space .. 'commits')
if ARGV[5] ~= '' then redis.call('HSET', space .. 'positions', partition, ARGV[5]) end
for name, key, field, value in rows(ARGV[6]) do write(name, key, field, value) end
local timers = space .. 'timers:' .. partition
for i = 7, #ARGV, 2 do
    if ARGV[i + 1] == '' then redis.call('ZREM', timers, ARGV[i])
    else redis.call('ZADD', timers, ARGV[i + 1], ARGV[i]) end
end
return 1
""",
)

# ARGV: namespace, table, keys. The reply is a map from each key that has fields to those fields.
READ = Script(
    _ON_A_PRIMARY,
    _MESSAGEPACK,
    _TABLES,
    """
local keys, reply = ARGV[3], {''}
local at = elements(keys)
while at <= #keys do
    local key, after = text(keys, at)
    local map = find(ARGV[2], key)
    if map == '' then
        local flat = redis.call('HGETALL', large(ARGV[2], key))
        map = struct.pack('>BI4', 0xdf, #flat / 2) .. table.concat(flat)
    end
    if map then reply[#reply + 1] = sub(keys, at, after - 1) .. map end
    at = after
end
reply[1] = struct.pack('>BI4', 0xdf, #reply - 1)
return table.concat(reply)
""",
)

# ARGV: namespace, table, cursor. The reply is the next cursor, then some keys.
SCAN = Script(
    _ON_A_PRIMARY,
    """
local page = redis.call('HSCAN', space .. 'table:' .. ARGV[2], ARGV[3], 'COUNT', 2000)
local reply = {page[1]}
for i = 1, #page[2], 2 do reply[#reply + 1] = page[2][i] end
return reply
""",
)

# ARGV: namespace, table
COUNT = Script(_ON_A_PRIMARY, "return redis.call('HLEN', space .. 'table:' .. ARGV[2])")

# ARGV: namespace
POSITIONS = Script(_ON_A_PRIMARY, "return redis.call('HGETALL', space .. 'positions')")

# ARGV: namespace, partition, fence
CLAIM = Script(_ON_A_PRIMARY, "redis.call('HSET', space .. 'fences', ARGV[2], ARGV[3])")

# ARGV: namespace, since, now, limit, (partition, fence)...
DUE = Script(
    _WITH_ROOM,
    """
local found = {}
for i = 5, #ARGV, 2 do
    if redis.call('HGET', space .. 'fences', ARGV[i]) ~= ARGV[i + 1] then return -1 end
    local timers = space .. 'timers:' .. ARGV[i]
    found[#found + 1] = redis.call('ZRANGEBYSCORE', timers, ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4])
end
return found
""",
)

# ARGV: namespace, now, partitions...
COUNT_DUE = Script(
    _ON_A_PRIMARY,
    """
local count = 0
for i = 3, #ARGV do count = count + redis.call('ZCOUNT', space .. 'timers:' .. ARGV[i], '-inf', ARGV[2]) end
return count
""",
)

# The rest serve a state that is spread over several servers.

# ARGV: namespace
COMMITS_TAKEN = Script(_ON_A_PRIMARY, "return redis.call('GET', space .. 'commits') or 0")

# ARGV: namespace, partition, fence, rows
# The reply is how many commits were taken, or -1 if fenced, and then the index of each row whose field is here.
COMPARE = Script(
    _ON_A_PRIMARY,
    _MESSAGEPACK,
    _TABLES,
    """
if redis.call('HGET', space .. 'fences', ARGV[2]) ~= ARGV[3] then return {-1} end
local reply, index = {tonumber(redis.call('GET', space .. 'commits') or 0)}, 0
for name, key, field in rows(ARGV[4]) do
    local map = find(name, key)
    local _, is_here = without(map, field)
    if is_here or (map == '' and redis.call('HEXISTS', large(name, key), field) == 1) then reply[#reply + 1] = index end
    index = index + 1
end
return reply
""",
)

BEHIND = b"\xc1"
"""This byte, with which no MessagePack begins, is put before the positions on a server that has gone back in time."""

# ARGV: namespace, how many commits the server has been seen to take
FENCE_EVERYONE = Script(
    _WITH_ROOM,
    """
redis.call('DEL', space .. 'fences')
if tonumber(redis.call('GET', space .. 'commits') or 0) >= tonumber(ARGV[2]) then return end
redis.call('SET', space .. 'commits', ARGV[2])
local flat = redis.call('HGETALL', space .. 'positions')
for i = 1, #flat, 2 do
    local partition, position = flat[i], flat[i + 1]
    if string.byte(position) ~= 0xc1 then redis.call('HSET', space .. 'positions', partition, '\\193' .. position) end
end
""",
)
