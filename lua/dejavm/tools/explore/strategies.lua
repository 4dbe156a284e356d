-- Defines the strategies that come with the explorer, and loads those that users write. Both sorts can use only the
-- methods of trial.lua.
local core = require "dejavm.core"
local host = require "dejavm.util.host"
local source = require "dejavm.launch.source"
local validate = require "dejavm.util.validate"

---@class dejavm.explore.Strategy
---@field run fun(trial: dejavm.explore.Trial)
---@field choose? fun(discoveries: dejavm.explore.Discovery[], draw: dejavm.explore.Draw): dejavm.explore.Discovery?

local MOST_HOLDS, MOST_DRAWS, MILLISECOND = 3, 8, 1000000

---In Linux a hold must outlast a tick of the kernel's timer and the thread's own time slice.
---@param trial dejavm.explore.Trial
---@return integer
local function draw_duration_ns(trial)
  return trial.kind == "linux" and 8 * MILLISECOND << trial.draw(5) or 64000 << 2 * trial.draw(6)
end

---@param trial dejavm.explore.Trial
---@return integer position between here and where a plain run ends
local function draw_position(trial)
  return trial:position() + trial.draw(math.max(trial.length - trial:position(), 1))
end

---@param trial dejavm.explore.Trial
local function random(trial)
  trial:schedule "slices"
  for _ = 1, trial.kind == "script" and MOST_DRAWS or 0 do
    local faults = trial:draw_faults()
    if faults[1] or trial:position() == 0 then
      return trial:inject(faults)
    end
  end
  local positions = {}
  for i = 1, trial.kind == "linux" and 1 + trial.draw(MOST_HOLDS) or 0 do
    positions[i] = draw_position(trial)
  end
  table.sort(positions)
  for _, position in ipairs(positions) do
    trial:hold({ position = position }, draw_duration_ns(trial))
  end
end

---@param trial dejavm.explore.Trial
---@return dejavm.explore.Place?
local function survey_anywhere(trial)
  if trial.is_long and trial.draw(4) > 0 then
    trial:advance(draw_position(trial))
  end
  return trial:survey()
end

---Each place is picked by a survey of the run as the holds before it have left it.
---@param trial dejavm.explore.Trial
---@param count integer
---@param duration fun(trial: dejavm.explore.Trial): integer?
local function hold_at_sites(trial, count, duration)
  for _ = 1, count do
    local place = survey_anywhere(trial)
    if not place or not trial:hold(place, duration(trial)) then
      return
    end
  end
end

---@param trial dejavm.explore.Trial
local function sites(trial)
  hold_at_sites(trial, 1 + trial.draw(MOST_HOLDS), draw_duration_ns)
end

---Puts several holds on uses of one word, because the steps of a race tend to be on one variable. Each hold outlasts
---those before it, so that the threads take turns.
---@param trial dejavm.explore.Trial
local function focus(trial)
  local place, count = survey_anywhere(trial), 2 + trial.draw(MOST_HOLDS)
  for i = 1, count do
    if not place or not trial:hold(place, 2 * MILLISECOND << 2 * i) then
      return
    end
    place = i < count and trial:survey(place.word) or nil
  end
end

---This follows the PCT algorithm of Burckhardt, Kothari, Musuvathi and Nagarakatte, for bug depths of 1 to 4.
---@param trial dejavm.explore.Trial
local function pct(trial)
  trial:schedule "priorities"
  hold_at_sites(trial, trial.draw(MOST_HOLDS + 1), function() return nil end)
end

local MIX = { random, pct, pct, focus, focus, sites, sites, sites }

---@param trial dejavm.explore.Trial
local function mixed(trial)
  (trial.kind == "script" and random or MIX[1 + trial.draw(#MIX)])(trial)
end

---Chooses the discovery from which a run starts. Half the runs start from the set-up instead. For the rest, a limit on
---the discovery's age is drawn, with each power of two equally likely, so the newest discoveries are chosen most often.
---Half the time the choice then moves to the first discovery of the same run, because a run's later discoveries mostly
---follow from its first.
---@param discoveries dejavm.explore.Discovery[]
---@param draw dejavm.explore.Draw
---@return dejavm.explore.Discovery?
local function choose_recent(discoveries, draw)
  if not discoveries[1] or draw(2) == 0 then
    return nil
  end
  local most_bits = math.ceil(math.log(#discoveries + 1, 2))
  local index, wants_first = #discoveries - draw(math.min(2 << draw(most_bits + 1), #discoveries)), draw(2) == 0
  while wants_first and index > 1 and discoveries[index - 1].run == discoveries[index].run do
    index = index - 1
  end
  return discoveries[index]
end

---@type table<string, dejavm.explore.Strategy>
local strategies = {
  random = { run = random }, sites = { run = sites }, focus = { run = focus }, pct = { run = pct },
  mixed = { run = mixed }, guided = { run = mixed, choose = choose_recent },
}

---@param path string
---@return dejavm.explore.Strategy
---@return string identity
local function load_file(path)
  local chunk, problem = source.compile(path)
  local returned = (chunk or validate.fail("%s", problem))(strategies)
  if type(returned) ~= "table" or not returned.run then
    validate.fail("%s must return a table with a function 'run'", path)
  end
  return validate.options(returned, { run = validate.callable, choose = validate.callable }, path),
    core.hash(host.read(path) or "")
end

---@param name? string of one of ours, or the path of a Lua file
---@param is_script boolean
---@return dejavm.explore.Strategy
---@return string identity
return function(name, is_script)
  if name and name:find "%.lua$" then
    return load_file(name)
  end
  name = validate.one_of("strategy", validate.sorted_keys(strategies))(name or "mixed", "")
  if is_script and (name == "sites" or name == "focus" or name == "pct") then
    validate.fail("the strategy %s is for a program; a script takes random, guided or a file", name)
  end
  return strategies[name], name
end
