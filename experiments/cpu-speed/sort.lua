-- A workload for Lua: sorts a list of scrambled numbers, and counts lattice paths by plain recursion.
local count = math.tointeger(arg[1])

local numbers, state = {}, 1
for i = 1, count do
  state = state * 48271 % 2147483647
  numbers[i] = state
end
table.sort(numbers)

---@param right integer
---@param down integer
---@return integer
local function paths(right, down)
  return (right == 0 or down == 0) and 1 or paths(right - 1, down) + paths(right, down - 1)
end

local side = math.floor(math.log(20 * count, 4))
print(numbers[count // 2], paths(side, side))
