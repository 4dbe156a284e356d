-- Lists how two fields or two pages differ, in the form that a verdict shows.
local differences = {}

local MOST_RANGES, RANGE_BYTES = 16, 32

---@alias dejavm.Difference { name?: string, address?: string, a?: string, b?: string }

---@param digits? string
---@return string?
local function as_number(digits)
  return digits and "0x" .. digits:match "^0*(.+)$"
end

---@param name string
---@param ours? string The value in hexadecimal, with the highest digit first.
---@param theirs? string
---@return dejavm.Difference
function differences.of_field(name, ours, theirs)
  return { name = name, a = as_number(ours), b = as_number(theirs) }
end

---Adds the ranges of a page that differ. A few bytes that agree by chance do not split a range.
---@param ranges dejavm.Difference[]
---@param address integer
---@param ours string The page in hexadecimal.
---@param theirs string
function differences.add_ranges(ranges, address, ours, theirs)
  local function bytes(page, first, last) return page:sub(2 * first + 1, 2 * last + 2) end
  local function differs(at) return bytes(ours, at, at) ~= bytes(theirs, at, at) end
  local first = 0
  while first < #ours // 2 and #ranges < MOST_RANGES do
    if differs(first) then
      local last = first
      for at = first + 1, first + RANGE_BYTES - 1 do
        if at - last <= 4 and differs(at) then
          last = at
        end
      end
      ranges[#ranges + 1] = {
        address = ("0x%x"):format(address + first), a = bytes(ours, first, last), b = bytes(theirs, first, last),
      }
      first = last
    end
    first = first + 1
  end
end

return differences
