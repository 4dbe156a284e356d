-- Makes an ELF file (System V ABI, chapter 4) that holds only symbols, from the text of /proc/kallsyms.
local HEADER_BYTES, SECTION_BYTES, SYMBOL_BYTES, LAST_SYMBOL_BYTES, MOST_SECTIONS = 64, 64, 24, 4096, 0xfe00
local IDENTITY, EXECUTABLE, X86_64 = "\127ELF\2\1\1", 2, 62
local SYMTAB, STRTAB, NOTE, NOBITS = 2, 3, 7, 8
local DATA_FLAGS, CODE_FLAGS, GLOBAL_OBJECT, GLOBAL_FUNCTION = 3, 6, 0x11, 0x12
local SECTION_NAMES = "\0.text\0.data\0.symtab\0.strtab\0.shstrtab\0.note.gnu.build-id\0"

---@alias dejavm.gdb.Section { name: string, type: integer, flags?: integer, address?: integer, size?: integer,
---  bytes?: string, link?: integer }

---@param text string
---@return { address: integer, is_code: boolean, name: string }[] symbols In order of address.
local function parse(text)
  local symbols = {}
  for digits, kind, name in text:gmatch "(%x+) (%a) (%S+)" do
    local address = tonumber(digits, 16)
    if address < 0 then -- The others are not addresses, but offsets in the per-CPU area.
      symbols[#symbols + 1] = { address = address, is_code = kind:find "[tTW]" ~= nil, name = name }
    end
  end
  table.sort(symbols, function(a, b) return a.address < b.address end)
  return symbols
end

---gdb tells code from data by the section, so each series of symbols of one kind gets a section of its own.
---@param text string
---@return dejavm.gdb.Section[]
local function make_sections(text)
  local sections, records, names, names_size = {}, { ("\0"):rep(SYMBOL_BYTES) }, { "" }, 1
  for _, symbol in ipairs(parse(text)) do
    local last, flags = sections[#sections], symbol.is_code and CODE_FLAGS or DATA_FLAGS
    if last then
      last.size = symbol.address - last.address
    end
    if not last or (last.flags ~= flags and #sections < MOST_SECTIONS) then
      last = { name = symbol.is_code and ".text" or ".data", type = NOBITS, flags = flags, address = symbol.address }
      sections[#sections + 1] = last
    end
    last.size = symbol.address - last.address + LAST_SYMBOL_BYTES
    records[#records + 1] = string.pack("<I4BxI2i8i8", names_size, symbol.is_code and GLOBAL_FUNCTION or GLOBAL_OBJECT,
      #sections, symbol.address, 0)
    names[#names + 1], names_size = symbol.name, names_size + #symbol.name + 1
  end
  sections[#sections + 1] = { name = ".symtab", type = SYMTAB, bytes = table.concat(records), link = #sections + 2 }
  sections[#sections + 1] = { name = ".strtab", type = STRTAB, bytes = table.concat(names, "\0") .. "\0" }
  return sections
end

---@param text string
---@param build_note? string The build id, by which gdb recognises the real vmlinux.
---@return string
return function(text, build_note)
  local sections = make_sections(text)
  if build_note then
    sections[#sections + 1] = { name = ".note.gnu.build-id", type = NOTE, bytes = build_note }
  end
  sections[#sections + 1] = { name = ".shstrtab", type = STRTAB, bytes = SECTION_NAMES }
  local headers, contents, offset = { ("\0"):rep(SECTION_BYTES) }, {}, HEADER_BYTES + (#sections + 1) * SECTION_BYTES
  for i, section in ipairs(sections) do
    local bytes, is_table = section.bytes or "", section.type == SYMTAB
    local name = SECTION_NAMES:find("\0" .. section.name .. "\0", 1, true) or 0
    headers[i + 1] = string.pack("<I4I4i8i8i8i8I4I4i8i8", name,
      section.type, section.flags or 0, section.address or 0, offset, section.size or #bytes, section.link or 0,
      is_table and 1 or 0, section.type == NOTE and 4 or 1, is_table and SYMBOL_BYTES or 0)
    contents[i] = bytes .. ("\0"):rep(-#bytes % 8)
    offset = offset + #contents[i]
  end
  return string.pack("<c16I2I2I4i8i8i8I4I2I2I2I2I2I2", IDENTITY, EXECUTABLE, X86_64, 1, 0, 0, HEADER_BYTES, 0,
    HEADER_BYTES, 0, 0, SECTION_BYTES, #sections + 1, #sections) .. table.concat(headers) .. table.concat(contents)
end
