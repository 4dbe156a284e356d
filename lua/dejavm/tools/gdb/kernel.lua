-- The view of a whole Linux machine: one CPU, and the memory that its page tables map at present.
local places = require "dejavm.image.places"
local symbol_file = require "dejavm.tools.gdb.symbol_file"
local view = require "dejavm.tools.gdb.view"

local kernel = {}

local PATH = "/vmlinux"

-- Documentation/arch/x86/x86_64/mm.rst: the kernel's image is mapped here, from physical address 0.
local IMAGE_START, LONGEST_PRELUDE, MOST_DATA_BYTES = 0xffffffff80000000, 1 << 20, 64 << 20
local BUILD_NOTE, BUILD_ID_BYTES = string.pack("<I4I4I4z", 4, 20, 3, "GNU"), 20

---@class dejavm.gdb.KernelView: dejavm.gdb.View
---@field symbols string An ELF file with the kernel's symbols.
local Kernel = view.class()

Kernel.is_kernel = true

function Kernel.threads()
  return { { number = 1, name = "cpu" } }, 1
end

function Kernel.executable()
  return PATH
end

function Kernel:open(path)
  return path == PATH and view.file(self.symbols) or nil
end

---Finds the ELF note with the kernel's build id, which follows its read-only data. That data also holds the vDSOs,
---which have notes of their own, so pages that begin with an ELF header are skipped.
---@param handle dejavm.core.Machine
---@param symbols string
---@return string?
local function find_build_note(handle, symbols)
  local start = tonumber(symbols:match "(%x+) %a _etext\n" or "0", 16) & -view.PAGE_BYTES
  for address = start, start + MOST_DATA_BYTES, view.PAGE_BYTES do
    local page = handle:read_physical(address - IMAGE_START) or ""
    local at = page:sub(1, 4) ~= "\127ELF" and page:find(BUILD_NOTE, 1, true)
    if at and page:find("Xen\0", 1, true) then -- The kernel's notes include Xen's, for the entry point that we use.
      return page:sub(at, at + #BUILD_NOTE + BUILD_ID_BYTES - 1)
    end
  end
end

---The kernel's first instructions run at physical addresses, which have no symbols, so the view starts after them.
---@param player dejavm.gdb.Player
---@return dejavm.gdb.View
function kernel.new(player)
  local symbols = places.kernel_symbols(player.handle)
  local self = setmetatable({ player = player }, { __index = Kernel })
  self.symbols = symbol_file(symbols, find_build_note(player.handle, symbols))
  while self:instruction_pointer(1) >= 0 and player.position < LONGEST_PRELUDE and not player.finish do
    player:advance(player.position + 1, {})
  end
  return self
end

return kernel
