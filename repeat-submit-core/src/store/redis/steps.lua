-- Applies one step to each key, in order. ARGV[1] has a letter for each step, and the steps' arguments follow:
--   c (claim) owner ttl    n (renew) owner ttl    f (complete) owner ttl record    r (release) owner
--   p (peek) owner, which is not used; a peek never takes effect
-- The reply lists only the steps that did not take effect: {index} if refused, {index, value, ttl} if the key is
-- somebody else's, and {index, message} on an error, which never stops the other steps.
local CLAIM, RENEW, COMPLETE, PEEK = 99, 110, 102, 112
local try, keys, args = redis.pcall, KEYS, ARGV
local kinds, at, exceptions = {string.byte(args[1], 1, -1)}, 2, {}

-- A reply is false for nil, a table for a status or an error, and otherwise a string, whose `err` is nil too.
for index = 1, #keys do
  local kind, key, owner, reply = kinds[index], keys[index], args[at], false
  if kind == CLAIM then
    reply = try('SET', key, owner, 'NX', 'PX', args[at + 1])
    -- A full server refuses the write, but can still name the holder. A replica's data may be stale, so it is not asked.
    if not reply or reply.err and not reply.err:find('READONLY') then
      local held = try('GET', key)
      if held == owner then
        -- A resent claim writes again, or WAIT would have nothing to wait for.
        reply = try('SET', key, owner, 'PX', args[at + 1])
      elseif held and held.err then
        reply = held
      elseif held then
        exceptions[#exceptions + 1] = {index, held, redis.call('PTTL', key)}
        reply = held
      end
    end
    at = at + 2
  elseif kind == PEEK then
    reply = try('GET', key)
    if reply and not reply.err then exceptions[#exceptions + 1] = {index, reply, redis.call('PTTL', key)} end
    at = at + 1
  else
    local held = try('GET', key)
    if kind == COMPLETE and (held == owner or held == args[at + 2]) then
      local record, ttl = args[at + 2], args[at + 1]
      -- A second copy writes again, for WAIT. It may be one that a blocked runtime has sent late, so it keeps the expiry.
      if held ~= owner then ttl = math.max(1, redis.call('PTTL', key)) end
      reply = try('SET', key, record, 'PX', ttl)
      -- A full server refuses even a value that is no larger than the one it replaces, unless the script has already
      -- written something. Setting the expiry to what it is counts as that.
      if reply.err and #record <= #held and reply.err:find('OOM ') then
        try('PEXPIRE', key, redis.call('PTTL', key))
        reply = try('SET', key, record, 'PX', ttl)
      end
    elseif held == owner then
      if kind == RENEW then reply = try('PEXPIRE', key, args[at + 1]) else reply = try('DEL', key) end
      if type(reply) == 'number' then reply = held end
    elseif held and held.err and not held.err:find('WRONGTYPE') then
      reply = held
    end
    at = at + (kind == COMPLETE and 3 or kind == RENEW and 2 or 1)
  end
  if not reply then
    exceptions[#exceptions + 1] = {index}
  elseif reply.err then
    exceptions[#exceptions + 1] = {index, reply.err}
  end
end
return exceptions
