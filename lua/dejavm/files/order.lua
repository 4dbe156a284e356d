-- Gives files their modification times, and finds their hard links.
--
-- The host's own times would make a run depend on when the files were copied, and they are usually later than the
-- guest's clock. Only their order matters to tools such as `make`. So when a machine first sees a file, the file gets a
-- time between those of its two neighbours among the files that the machine has seen. No other file is looked at.
--
-- Branches may see files in different sequences. So a machine's state has a number, `seen`, that stands for its own
-- sequence, and each answer says which number comes next.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"

local order = {}

local SECOND_NS, DAY_NS = 1000000000, 86400 * 1000000000
local USUAL_START_NS, ZIP_START_NS = 1577836800 * SECOND_NS, 315532800 * SECOND_NS
local NARROW_NS, MARGIN, MOST_IN_BLOCK = 1 << 38, 2 ^ -16, 512

---The times that files can have. They lie before the guest's clock starts, and after 1980, where those of ZIP begin.
---@alias dejavm.files.Span { oldest_ns: integer, newest_ns: integer }

---@param start_ns? integer where the guest's clock starts
---@return dejavm.files.Span
function order.span(start_ns)
  local newest_ns = math.min(start_ns or USUAL_START_NS, USUAL_START_NS) - DAY_NS
  return { oldest_ns = math.min(ZIP_START_NS + DAY_NS, newest_ns // DAY_NS // 4 * DAY_NS), newest_ns = newest_ns }
end

---A time that the machine has seen, and the gap below it. The `streak` says how many times in a row that gap was the
---upper part of one that was split, or with a minus sign the lower part.
---@alias dejavm.files.Rank { host_ns: integer, guest_ns: integer, streak: integer }

---@class dejavm.files.Seen
---@field number integer
---@field blocks dejavm.files.Rank[][] in order; they are split so that an insertion stays cheap
---@field first_paths table<integer, string> of the files that have several names, by their identity on the host

---@param span dejavm.files.Span
---@return dejavm.files.Seen
local function nothing_seen(span)
  local last = { host_ns = math.maxinteger, guest_ns = span.newest_ns, streak = 0 }
  return { number = 0, blocks = { { last } }, first_paths = {} }
end

---@param count integer
---@param is_reached fun(index: integer): boolean which holds for the last index
---@return integer index the first for which it holds
local function search(count, is_reached)
  local low, high = 1, count
  while low < high do
    local middle = (low + high) // 2
    if is_reached(middle) then
      high = middle
    else
      low = middle + 1
    end
  end
  return low
end

---@param seen dejavm.files.Seen
---@param host_ns integer
---@return integer block
---@return integer index in that block, of the first rank that is not older
local function locate(seen, host_ns)
  local blocks = seen.blocks
  local block = search(#blocks, function(i) return blocks[i][#blocks[i]].host_ns >= host_ns end)
  return block, search(#blocks[block], function(i) return blocks[block][i].host_ns >= host_ns end)
end

---Chooses a time within a gap, by nothing but the order. Files are often seen in the order of their times, and halving
---the gap each time would soon use it up. So the longer a streak is, the more room is left on its side. Times are whole
---seconds while there is room for that, since some programs look no closer.
---@param low_ns integer
---@param above dejavm.files.Rank
---@return integer
local function split_gap(low_ns, above)
  local step = (above.guest_ns - low_ns) // (math.abs(above.streak) + 2)
  step = step < SECOND_NS and step or step - step % SECOND_NS
  return above.streak < 0 and above.guest_ns - step or low_ns + step
end

---Some sequences use up any gap that is split by order alone. So a narrow gap is split as the host's times split it,
---but with a margin, so that there is room between files whose times are nearly equal.
---@param below dejavm.files.Rank
---@param above dejavm.files.Rank
---@param host_ns integer
---@return integer
local function interpolate(below, above, host_ns)
  local share = (host_ns - below.host_ns) / (above.host_ns - below.host_ns) * (1 - 2 * MARGIN) + MARGIN
  return below.guest_ns + math.floor((above.guest_ns - below.guest_ns) * share)
end

---@param span dejavm.files.Span
---@param below? dejavm.files.Rank
---@param above dejavm.files.Rank
---@param host_ns integer
---@return integer
local function choose_time(span, below, above, host_ns)
  local low_ns = below and below.guest_ns or span.oldest_ns
  local width_ns = above.guest_ns - low_ns
  if width_ns < 2 then
    error("the guest has seen too many files to give each a time that keeps their order", 0)
  end
  local is_narrow = below and above.host_ns < math.maxinteger and width_ns < NARROW_NS
  local time_ns = is_narrow and interpolate(assert(below), above, host_ns) or split_gap(low_ns, above)
  return math.min(math.max(time_ns, low_ns + 1), above.guest_ns - 1)
end

---@param seen dejavm.files.Seen
---@param step { status: dejavm.files.Status, path: string, guest_ns: integer, number: integer }
local function take_step(seen, step)
  local status = step.status
  local at, index = locate(seen, status.host_time_ns)
  local block = seen.blocks[at]
  local above = block[index]
  if above.host_ns ~= status.host_time_ns then
    table.insert(block, index,
      { host_ns = status.host_time_ns, guest_ns = step.guest_ns, streak = math.min(above.streak, 0) - 1 })
    above.streak = math.max(above.streak, 0) + 1
  end
  if #block > MOST_IN_BLOCK then
    table.insert(seen.blocks, at + 1, table.move(block, MOST_IN_BLOCK // 2 + 1, #block, 1, {}))
    seen.blocks[at] = table.move(block, 1, MOST_IN_BLOCK // 2, 1, {})
  end
  if status.links > 1 then
    seen.first_paths[status.host_identity] = seen.first_paths[status.host_identity] or step.path
  end
  seen.number = step.number
end

---Returns a function that answers the questions of kind RANK. It works from the earlier answers alone, so it can go on
---with those of another process or of a stored run.
---@param span dejavm.files.Span
---@return fun(known: dejavm.core.Answers, number: integer, path: string): string
function order.new(span)
  local seen, steps, learned = nothing_seen(span), {}, 0
  local function status_of(known, path)
    return assert(answers.status(known:find(answers.STATUS, 0, path)), "a rank is asked of a file that is not known")
  end
  local function go_to(known, number)
    for index = learned + 1, (known:count()) do
      local answer = assert(known:get(index))
      local after, guest_ns = string.unpack("<i8i8", answer.kind == answers.RANK and answer.bytes or ("\0"):rep(16))
      if after ~= 0 and after ~= answer.number and not steps[after]
        and (answer.number == 0 or steps[answer.number]) then
        steps[after] = { before = answer.number, number = after, path = answer.path, guest_ns = guest_ns }
      end
      learned = index
    end
    local chain = {}
    while number ~= seen.number and steps[number] do
      chain[#chain + 1], number = steps[number], steps[number].before
    end
    seen = number == seen.number and seen or nothing_seen(span)
    for i = #chain, 1, -1 do
      local step = chain[i]
      take_step(seen, { status = status_of(known, step.path), path = step.path, guest_ns = step.guest_ns,
        number = step.number })
    end
  end
  return function(known, number, path)
    go_to(known, number)
    local status = status_of(known, path)
    local at, index = locate(seen, status.host_time_ns)
    local above, earlier = seen.blocks[at][index], seen.blocks[at - 1]
    local below = seen.blocks[at][index - 1] or earlier and earlier[#earlier]
    local is_new = above.host_ns ~= status.host_time_ns
    local guest_ns = is_new and choose_time(span, below, above, status.host_time_ns) or above.guest_ns
    local first_path = status.links > 1 and seen.first_paths[status.host_identity] or nil
    if is_new or status.links > 1 and not first_path then
      number = tonumber(core.hash(("%d %d %s"):format(number, guest_ns, path)):sub(1, 16), 16)
    end
    return string.pack("<i8i8", number, guest_ns) .. (first_path or "")
  end
end

return order
