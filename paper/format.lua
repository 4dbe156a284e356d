-- Rounds measured values and gives them units. The result is Markdown, which `format.latex` converts for the paper.
local format = {}

---@alias paper.Format fun(value: any): string

---@type paper.Format
function format.text(text)
  return (tostring(text):gsub("%(R%)", ""))
end

---@type paper.Format
function format.code(text)
  return ("`%s`"):format(text)
end

---@type paper.Format
function format.count(count)
  return (("%.0f"):format(count):reverse():gsub("%d%d%d", "%0,"):reverse():gsub("^,", ""))
end

---Keeps two significant digits, or all the digits before the decimal point if there are more.
---@param number number
---@return string
local function rounded(number)
  return number >= 9.95 and format.count(number) or (number >= 0.995 and "%.1f" or "%.2f"):format(number)
end

---A ratio such as 3.02 keeps its third digit, because "3.0" would hide that it misses a target of 3.
---@type paper.Format
function format.ratio(ratio)
  local needs_third_digit = ratio < 1.995 or rounded(ratio):find "%.0$"
  return (needs_third_digit and ("%.2f"):format(ratio) or rounded(ratio)) .. "×"
end

---@type paper.Format
function format.percent(fraction)
  return rounded(fraction * 100) .. "%"
end

---@type paper.Format
function format.seconds(seconds)
  if seconds < 1e-3 then
    return rounded(seconds * 1e6) .. " µs"
  end
  return seconds < 0.5 and rounded(seconds * 1e3) .. " ms" or rounded(seconds) .. " s"
end

---@type paper.Format
function format.bytes(bytes)
  local power = math.min(math.floor(math.log(math.max(bytes, 1), 2)) // 10, 3)
  local amount, unit = bytes / 1024 ^ power, ({ "B", "KiB", "MiB", "GiB" })[power + 1]
  return ("%s %s"):format(amount % 1 == 0 and format.count(amount) or rounded(amount), unit)
end

---@type paper.Format
function format.list(words)
  local items = {}
  for i, word in ipairs(words) do
    items[i] = format.code(word)
  end
  return (table.concat(items, ", "):gsub("(.*), ", "%1 and "))
end

---@param text string The result of one of the formats above, or plain text.
---@return string
function format.latex(text)
  return (text:gsub("[_%%#&$]", "\\%0"):gsub("^([%d,.]+) (%S+)$", "%1\\,%2"):gsub("`(.-)`", "\\texttt{%1}")
    :gsub("×", "$\\times$"):gsub("µ", "\\textmu "))
end

return format
