-- The figures of the experiment real-leaks.
local format = require "paper.format"

---@type paper.Topic
return function(results, figures)
  local rows = {}
  for i, row in ipairs(results:rows "real-leaks") do
    rows[i] = {
      tostring(row.program), row.found or "none",
      row.places and ("`%s`"):format(row.places:gsub("; ", "`, `")) or "",
      row.cured == nil and "" or row.cured, row.holds, format.ratio(row.ratio),
    }
  end
  figures:table("real-leaks", { "command", "sources", "deciding read", "cured", "holds", "time" }, rows)
end
