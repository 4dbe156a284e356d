-- Converts between addresses and symbols, for both kinds of guest. In Linux, the kernel's symbols come from
-- /proc/kallsyms, and those of a process come from the file that its code was read from.
local answers = require "dejavm.files.answers"
local core = require "dejavm.core"
local kernel_symbols = require "dejavm.probes.kernel_symbols"
local process = require "dejavm.probes.process"
local settings = require "dejavm.util.settings"
local tables = require "dejavm.util.tables"
local validate = require "dejavm.util.validate"

local places = {}

local PAGE_BYTES = 4096

---@alias dejavm.CodeAddress { address: integer, page?: string } with the hash of the page that holds it

-- For each image from a recording, by its hash, this holds a machine at time 0 that can be booted to list the kernel's
-- symbols, or the list once that is done.
local adopted = {} ---@type table<string, dejavm.core.Snapshot|string>
local trusts_notes = true
local listed = {} ---@type table<string, string>

---Registers a first state from a recording. A recording's notes name a kernel on another host, so from now on notes are
---not trusted, and the symbols of a recorded kernel come only from such states.
---@param origin dejavm.core.Snapshot
---@param is_unbooted boolean only such a state can be made to list them
function places.adopt(origin, is_unbooted)
  adopted[origin:image()], trusts_notes = is_unbooted and origin or adopted[origin:image()] or "", false
end

---A script that has opened a recording also makes machines of its own, whose notes are its own.
function places.trust_other_images()
  trusts_notes = true
end

---Returns the kernel's symbols. Listing them may boot another machine, to which the user's options do not apply.
---@param handle dejavm.core.Machine
---@return string text of /proc/kallsyms
function places.kernel_symbols(handle)
  local linux, image = require "dejavm.image", handle:identity().image
  if trusts_notes and not adopted[image] then
    listed[image] = listed[image]
      or settings.without_command_line(linux.kernel_symbols, handle:notes():match "^[^\n]+")
    return listed[image]
  end
  local known = adopted[image] or ""
  adopted[image] = type(known) == "string" and known or linux.symbols_of(known --[[@as dejavm.core.Snapshot]])
  return adopted[image] --[[@as string]]
end

---Lists where each file lies in the tree that holds the content of all. An ELF file is always in one piece.
---@param handle dejavm.core.Machine
---@return { offset: integer, size: integer, path: string }[]
local function list_files(handle)
  local files, known = {}, handle:answers()
  for answer in known and answers.each(known) or function() end do
    files[#files + 1] = answer.size and answer.number == 0 and answer or nil
  end
  for offset, size, path in (known and "" or handle:notes()):gmatch "\n(%d+) (%d+) ([^\n]*)" do
    files[#files + 1] = { offset = tonumber(offset, 10), size = tonumber(size, 10), path = path }
  end
  return files
end

---@param handle dejavm.core.Machine
---@param wanted dejavm.CodeAddress[]
---@param found table<string, any>[]
local function name_in_files(handle, wanted, found)
  local pages, positions = handle:disk_pages(), {}
  for i, code in ipairs(wanted) do
    local page = code.address >= 0 and pages[code.page]
    positions[#positions + 1] = page and { index = i, position = page + code.address % PAGE_BYTES } or nil
  end
  for _, file in ipairs(list_files(handle)) do
    local start, size, indices, offsets = file.offset, file.size, {}, {}
    for _, code in ipairs(positions) do
      if math.ult(code.position - start, size) then
        indices[#indices + 1], offsets[#offsets + 1] = code.index, code.position - start
      end
    end
    for i, place in ipairs(#offsets > 0 and handle:locate_in_file(start, size, offsets) or {}) do
      found[indices[i]], place.object = place, file.path
    end
  end
end

---@param handle dejavm.core.Machine
---@param wanted dejavm.CodeAddress[]
---@return dejavm.core.Place[]
function places.name_all(handle, wanted)
  local found, is_linux = {}, handle:identity().boot
  for i, code in ipairs(wanted) do
    found[i] = not is_linux and handle:locate(code.address)
      or code.address < 0 and kernel_symbols.locate(places.kernel_symbols(handle), code.address) or {}
  end
  if is_linux then
    name_in_files(handle, wanted, found)
  end
  return found
end

---@param handle dejavm.core.Machine
---@param address integer
---@param owner? dejavm.probes.Process by default the one that is running
---@return dejavm.core.Place
function places.locate(handle, address, owner)
  local running = handle:running_task()
  owner = owner or running and process.of_task(handle, running)
  local place = (not owner or running and running.pid == owner.pid) and handle:locate(address) or {}
  if not handle:identity().boot then
    return place
  elseif address < 0 then
    return tables.merged(place, kernel_symbols.locate(places.kernel_symbols(handle), address))
  elseif owner and handle:answers() then
    return tables.merged(place, owner:locate(address))
  end
  local is_mapped, page = pcall(handle.read, handle, address & -PAGE_BYTES, PAGE_BYTES)
  local code = { address = address, page = is_mapped and core.hash(page) or nil }
  return tables.merged(place, places.name_all(handle, { code })[1])
end

---@param handle dejavm.core.Machine
---@param wanted string
---@return integer? address
---@return integer? size
function places.symbol(handle, wanted)
  local is_program, address, size = pcall(handle.symbol, handle, wanted) -- This is quicker than to ask for its kind.
  if is_program then
    return address, size
  end
  address = kernel_symbols.find(places.kernel_symbols(handle), wanted)
  return address, address and 0
end

---@param handle dejavm.core.Machine
---@return string[]
function places.symbol_names(handle)
  return handle:identity().boot and kernel_symbols.names(places.kernel_symbols(handle)) or handle:symbol_names()
end

---Turns the name of a symbol into its address and size, or fails with a hint.
---@param handle dejavm.core.Machine
---@param name string
---@param view? dejavm.probes.Process the likeliest of the processes, none of which has the symbol
---@return integer address
---@return integer size
function places.find_symbol(handle, name, view)
  local address, size = places.symbol(handle, name)
  if not address then
    local known = view and view:symbol_names() or places.symbol_names(handle)
    if view then
      validate.fail("unknown symbol '%s': neither a process nor the kernel has it%s", name,
        known[1] and ("; the nearest in %s is '%s'"):format(view.name, validate.nearest(name, known)) or "")
    elseif handle:identity().boot and #known == 0 then
      validate.fail("unknown symbol '%s': the recording does not hold the boot that would list the kernel's", name)
    elseif handle:identity().boot then
      validate.fail("unknown symbol '%s': no process is running, so there are only the kernel's, such as '%s'; "
        .. "for a program's own, run into it first, as with vm:run { call = \"main\" }", name,
        validate.nearest(name, known))
    elseif #known == 0 then
      validate.fail("unknown symbol '%s': the program is stripped", name)
    end
    validate.unknown("symbol", name, known)
  end
  ---@cast address integer
  ---@cast size integer
  return address, size
end

---@param handle dejavm.core.Machine
---@param address integer|string a number, or the name of a symbol
---@return integer
function places.resolve(handle, address)
  if type(address) == "string" then
    return (places.find_symbol(handle, address))
  end
  return address
end

return places
