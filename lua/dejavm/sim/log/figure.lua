-- Draws a world's timeline as SVG. The width is fixed; each lane is as high as its rows need.
local lines = require "dejavm.sim.log.lines"
local tables = require "dejavm.util.tables"
local units = require "dejavm.util.units"

local PLOT_WIDTH, MARGIN, ROW, TRAFFIC_HEIGHT, BAR_WIDTH, PADDING = 960, 20, 16, 14, 3, 3
local LETTER_WIDTH, LONGEST_LABEL, LONGEST_DETAIL = 6.7, 48, 300
local MOST_ROWS, MOST_NODE_ROWS = 8, 3

local STYLE = [[<style>
text { font: 11px "DejaVu Sans Mono", Menlo, Consolas, monospace; fill: #222; pointer-events: none }
.name { font-weight: bold; text-anchor: end } .tick { text-anchor: middle; fill: #555 }
.page { fill: #fff } .up { fill: #f3f6f9 } .off { fill: #8b9097 } .grid { fill: #000; opacity: .1 }
.running, .done { fill: #b5d4f0 } .lost { fill: #d9dde2 } .failed { fill: #f4b6b0 }
.running, .done, .lost, .failed, .fault { stroke: #000; stroke-opacity: .35; stroke-width: .5 }
.fault { fill: #fbc571 } .shade { fill: #f59e0b; opacity: .2 } .sent { fill: #3572a5 }
.dropped, .failure { fill: #d11f1f } .mark { fill: #17804a }
</style>]]

local LEGEND = {
  { "done", "command" }, { "failed", "status not 0" }, { "lost", "lost with its node" }, { "off", "node off" },
  { "fault", "fault" }, { "sent", "frames sent (log scale)" }, { "dropped", "share lost" },
  { "mark", "note, assertion", true }, { "failure", "failure", true },
}

---@param text string
---@param most number of letters
---@return string markup
local function fit(text, most)
  text, most = lines.harmless(text:sub(1, 4 * LONGEST_DETAIL)):gsub("\t", " "), math.floor(most)
  if utf8.len(text) > most then
    text = most < 3 and "" or text:sub(1, utf8.offset(text, most) - 1) .. "…"
  end
  return (text:gsub("[&<>]", { ["&"] = "&amp;", ["<"] = "&lt;", [">"] = "&gt;" }))
end

---@class dejavm.sim.Figure
---@field left number where time 0 is
---@field end_ns integer
---@field parts string[]
local Figure = {}
Figure.__index = Figure

---@param format string
---@param ... any
function Figure:add(format, ...)
  self.parts[#self.parts + 1] = format:format(...)
end

---@param time_ns integer
---@return number
function Figure:x(time_ns)
  return self.left + math.min(time_ns / self.end_ns, 1) * PLOT_WIDTH
end

---@param class string
---@param x number
---@param y number
---@param width number
---@param height number
---@param title? string markup
function Figure:box(class, x, y, width, height, title)
  self:add('<rect class="%s" x="%.1f" y="%.1f" width="%.1f" height="%.1f">%s</rect>', class, x, y, width, height,
    title or "")
end

---@param class string
---@param x number
---@param y number of the row
---@param title? string markup
function Figure:diamond(class, x, y, title)
  self:add('<path class="%s" d="M%.1f %.1fl5 6l-5 6l-5 -6z">%s</path>', class, x, y + 1, title or "")
end

---@param class string
---@param x number
---@param y number of the row
---@param markup string
function Figure:text(class, x, y, markup)
  self:add('<text class="%s" x="%.1f" y="%.1f">%s</text>', class, x, y + 11, markup)
end

---@param span dejavm.sim.Span
---@return number x
---@return number width
function Figure:extent(span)
  local x = self:x(span.from_ns)
  return x, math.max(self:x(span.to_ns or span.from_ns) - x, 1.5)
end

---@param span dejavm.sim.Span
---@return string
local function title_of(span)
  return ("<title>%s%s: %s</title>"):format(units.show_duration(span.from_ns),
    span.to_ns and " to " .. units.show_duration(span.to_ns) or "", fit(span.detail or span.label, LONGEST_DETAIL))
end

---Gives each span the first row with room for it and its label, or else the row that comes free first.
---@param spans dejavm.sim.Span[] in order of their starts
---@param most_rows integer
---@return dejavm.sim.Span[][]
function Figure:pack(spans, most_rows)
  local rows, shape_ends, label_ends = {}, {}, {}
  for _, span in ipairs(spans) do
    local x, width = self:extent(span)
    local row = 1
    while rows[row] and label_ends[row] > x do
      row = row + 1
    end
    if row > most_rows then
      row = 1
      for other = 2, most_rows do
        row = shape_ends[other] < shape_ends[row] and other or row
      end
    end
    rows[row] = rows[row] or {}
    table.insert(rows[row], span)
    shape_ends[row] = math.max(shape_ends[row] or 0, x + width)
    label_ends[row] = math.max(shape_ends[row], x + 12 + math.min(#span.label, LONGEST_LABEL) * LETTER_WIDTH)
  end
  return rows
end

---Draws one row. If several shapes are alike and fall on one spot, only the first is drawn, which limits the size of
---the file.
---@param row dejavm.sim.Span[]
---@param y number
function Figure:row(row, y)
  local drawn, failures = {}, {}
  for i, span in ipairs(row) do
    local x, width = self:extent(span)
    local spot = ("%s %.0f %.0f"):format(span.class, x, width)
    if not drawn[spot] and span.to_ns then
      self:box(span.class, x, y + 1, width, ROW - 3, title_of(span))
    elseif not drawn[spot] and span.class == "failure" then
      failures[#failures + 1] = span
    elseif not drawn[spot] then
      self:diamond(span.class, x, y, title_of(span))
    end
    drawn[spot], x = true, x + (span.to_ns and width > LETTER_WIDTH and 3 or span.to_ns and width + 2 or 7)
    local room = (row[i + 1] and self:x(row[i + 1].from_ns) - 4 or self.left + PLOT_WIDTH + 5 * MARGIN) - x
    if room >= 3 * LETTER_WIDTH then
      local letters = math.min(room / LETTER_WIDTH, math.max(width / LETTER_WIDTH - 1, LONGEST_LABEL))
      self:text("label", x, y, fit(span.label, letters))
    end
  end
  for _, span in ipairs(failures) do -- Failures are drawn last, so that nothing hides them.
    self:diamond(span.class, self:x(span.from_ns), y, title_of(span))
  end
end

---@param rows dejavm.sim.Span[][]
---@param y number
---@return number y below them
function Figure:rows(rows, y)
  for i, row in ipairs(rows) do
    self:row(row, y + (i - 1) * ROW)
  end
  return y + #rows * ROW
end

---@alias dejavm.sim.Traffic table<integer, { sent: integer, lost: integer }> by bar

---@param names string[]
---@param frames dejavm.sim.Entries
---@return table<string, dejavm.sim.Traffic> by sender
---@return integer most in one bar, and at least 1
function Figure:count(names, frames)
  local traffic, most, count = {}, 1, PLOT_WIDTH // BAR_WIDTH
  for _, name in ipairs(names) do
    traffic[name] = {}
  end
  for frame in frames do
    local bars, at = traffic[frame.node], math.min(math.floor(frame.time_ns / self.end_ns * count), count - 1)
    local bar = bars[at] or { sent = 0, lost = 0 }
    bars[at], bar.sent, bar.lost = bar, bar.sent + 1, bar.lost + (frame.arrival_ns and 0 or 1)
    most = math.max(most, bar.sent)
  end
  return traffic, most
end

---@param bars dejavm.sim.Traffic
---@param most integer in any bar of the figure
---@param bottom number
function Figure:traffic(bars, most, bottom)
  for at, bar in pairs(bars) do
    local x, height = self.left + at * BAR_WIDTH, 2 + (TRAFFIC_HEIGHT - 2) * math.log(bar.sent) / math.log(most + 1)
    local title = ("<title>frames sent: %d, lost: %d</title>"):format(bar.sent, bar.lost)
    self:box("sent", x, bottom - height, BAR_WIDTH - 0.5, height, title)
    if bar.lost > 0 then
      self:box("dropped", x, bottom - height, BAR_WIDTH - 0.5, math.max(height * bar.lost / bar.sent, 1.5), title)
    end
  end
end

---@param fault dejavm.Fault
---@param name string
---@return boolean
local function is_aimed_at(fault, name)
  local named = fault.node or fault.from or fault.to
  for _, group in ipairs(fault.groups or {}) do
    named = tables.contains(named, name) and named or group
  end
  return fault.kind ~= "heal" and (not named or tables.contains(named, name) or tables.contains(fault.to, name))
end

---@param name string
---@param lanes dejavm.sim.Lanes
---@param y number
---@return number y of its bottom
function Figure:lane(name, lanes, y)
  local lane = lanes.nodes[name]
  local commands, marks = self:pack(lane.commands, MOST_NODE_ROWS), self:pack(lane.marks, MOST_NODE_ROWS)
  local height = math.max(#commands + #marks, 1) * ROW + TRAFFIC_HEIGHT + PADDING
  self:box("up", self.left, y, PLOT_WIDTH, height)
  self:text("name", self.left - 8, y + (height - ROW) / 2, name)
  for _, spans in ipairs { lanes.faults, lane.off } do
    for _, span in ipairs(spans) do
      local x, width = self:extent(span)
      if not span.fault or is_aimed_at(span.fault, name) then
        self:box(span.fault and "shade" or "off", x, y, width, height, title_of(span))
      end
    end
  end
  self:rows(marks, self:rows(commands, y + PADDING))
  return y + height
end

---@param name string
---@param spans dejavm.sim.Span[]
---@param y number
---@return number y below it
function Figure:band(name, spans, y)
  if not spans[1] then
    return y
  end
  self:text("name", self.left - 8, y, name)
  return self:rows(self:pack(spans, MOST_ROWS), y) + 2 * PADDING
end

---@param top number
---@param bottom number
function Figure:axis(top, bottom)
  local step, factors, turn = 1, { 2, 2.5, 2 }, 0
  while self.end_ns // step > 12 do
    step, turn = math.floor(step * factors[turn % 3 + 1]), turn + 1
  end
  for time_ns = 0, self.end_ns, step do
    local label = time_ns == 0 and "0" or units.show_duration(time_ns)
    self:box("grid", self:x(time_ns) - 0.5, top, 1, bottom - top)
    self:text("tick", self:x(time_ns), top - ROW, label)
    self:text("tick", self:x(time_ns), bottom + PADDING, label)
  end
end

---@param y number
function Figure:legend(y)
  local x = self.left
  for _, item in ipairs(LEGEND) do
    local class, label, is_moment = table.unpack(item)
    if is_moment then
      self:diamond(class, x + 6, y)
    else
      self:box(class, x, y + 2, 11, 11)
    end
    self:text("label", x + 15, y, label)
    x = x + 28 + #label * LETTER_WIDTH
  end
end

---@param names string[]
---@param lanes dejavm.sim.Lanes
---@param frames dejavm.sim.Entries
---@return string
return function(names, lanes, frames)
  local figure = setmetatable({ left = 0, end_ns = math.max(lanes.end_ns, 1), parts = {} }, Figure)
  local letters, top, traffic, most = #"faults", MARGIN + ROW, figure:count(names, frames)
  for _, name in ipairs(names) do
    letters = math.max(letters, #name)
  end
  figure.left = MARGIN + letters * LETTER_WIDTH
  local y = figure:band("faults", lanes.faults, figure:band("notes", lanes.notes, top + PADDING))
  for _, name in ipairs(names) do
    y = figure:lane(name, lanes, y) + PADDING
    figure:traffic(traffic[name], most, y - PADDING)
  end
  figure:axis(top, y)
  figure:legend(y + 2 * ROW)
  local width, height = math.ceil(figure.left + PLOT_WIDTH + 5 * MARGIN), y + 3 * ROW + MARGIN // 2
  return ('<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %d %d">\n%s\n'
    .. '<rect class="page" width="100%%" height="100%%"/>\n%s\n</svg>\n')
    :format(width, height, width, height, STYLE, table.concat(figure.parts, "\n"))
end
