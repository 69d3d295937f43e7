-- Applies one step to each key. ARGV[1] has a letter for each step, and the steps' arguments follow:
--   c (claim) owner ttl    n (renew) owner ttl    f (complete) owner ttl record    r (release) owner
-- The reply lists only the steps that did not take effect: {index} if refused, {index, value, ttl} if the key is
-- somebody else's, and {index, message} on an error, which never stops the other steps.
local try, keys, args = redis.pcall, KEYS, ARGV
local kinds, at, exceptions = args[1], 2, {}

local function failed(reply)
  return type(reply) == 'table' and reply.err
end

for index = 1, #keys do
  local kind, key, owner, reply = kinds:sub(index, index), keys[index], args[at], false
  if kind == 'c' then
    reply = try('SET', key, owner, 'NX', 'PX', args[at + 1])
    if not reply or reply.err then
      local held = try('GET', key)
      if held == owner then
        -- A resent claim writes again, or WAIT would have nothing to wait for.
        reply = try('SET', key, owner, 'PX', args[at + 1])
      elseif failed(held) then
        reply = held
      elseif held and not (reply and reply.err:find('READONLY')) then
        -- A full server refuses the write, but can still name the holder.
        exceptions[#exceptions + 1] = {index, held, redis.call('PTTL', key)}
        reply = true
      end
    end
    at = at + 2
  else
    local held = try('GET', key)
    if failed(held) and not held.err:find('WRONGTYPE') then
      reply = held
    elseif kind == 'f' then
      if held == owner or held == args[at + 2] then reply = try('SET', key, args[at + 2], 'PX', args[at + 1]) end
    elseif held == owner then
      reply = kind == 'n' and try('PEXPIRE', key, args[at + 1]) or try('DEL', key)
    end
    at = at + (kind == 'f' and 3 or kind == 'n' and 2 or 1)
  end
  if not reply then
    exceptions[#exceptions + 1] = {index}
  elseif failed(reply) then
    exceptions[#exceptions + 1] = {index, reply.err}
  end
end
return exceptions
