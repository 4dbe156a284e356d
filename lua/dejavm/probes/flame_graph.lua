-- Draws a call tree as a flame graph, the diagram that Brendan Gregg devised. Each box is a function, which stands on
-- its caller, and is as wide as its share of the instructions.
local core = require "dejavm.core"

local WIDTH, MARGIN, ROW, LETTER, NARROWEST, MOST_ROWS = 1200, 10, 17, 7.3, 0.3, 200

local PAGE = [[
<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="monospace" font-size="12">
<rect width="100%%" height="100%%" fill="white"/>
<text x="%d" y="20" font-size="14">%d instructions. A function's width is its share of them, with its callees.</text>
%s</svg>
]]
local BOX = '<g><title>%s: %d instructions (%.2f%%)</title><rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>'
  .. '<text x="%.1f" y="%d">%s</text></g>\n'

---@param text string
---@return string
local function escape(text)
  return (text:gsub("[^ -~]", "?"):gsub("[<>&]", function(special) return ("&#%d;"):format(special:byte()) end))
end

---Functions are warm colours, which differ by name so that neighbours can be told apart. All else is grey.
---@param called dejavm.ProfiledFunction
---@return string
local function colour(called)
  local bits = tonumber(core.hash(called.symbol):sub(1, 4), 16)
  return called.object and ("rgb(250,%d,%d)"):format(140 + bits % 90, 70 + bits // 256 % 50) or "rgb(200,205,215)"
end

---@param root dejavm.CallNode
---@return string svg
return function(root)
  local scale, boxes, rows = (WIDTH - 2 * MARGIN) / math.max(root.total, 1), {}, 1
  local function place(node, x, row)
    boxes[#boxes + 1], rows = { node = node, x = x, row = row }, math.max(rows, row)
    for _, child in ipairs(node) do
      if child.total * scale >= NARROWEST and row < MOST_ROWS then
        place(child, x, row + 1)
      end
      x = x + child.total * scale
    end
  end
  place(root, MARGIN, 1)
  local height, drawn = (rows + 2) * ROW + MARGIN, {}
  for i, box in ipairs(boxes) do
    local node, y = box.node, height - MARGIN - box.row * ROW
    local name, width = node.called.symbol, node.total * scale
    local letters = math.floor((width - 4) / LETTER)
    local label = #name <= letters and name or letters > 3 and name:sub(1, letters - 2) .. ".." or ""
    drawn[i] = BOX:format(escape(name), node.total, 100 * node.total / math.max(root.total, 1), box.x, y,
      math.max(width - 0.5, NARROWEST), ROW - 1, colour(node.called), box.x + 3, y + ROW - 5, escape(label))
  end
  return PAGE:format(WIDTH, height, MARGIN, root.total, table.concat(drawn))
end
