---@meta
-- Types of lua/bind_watcher.c and lua/bind_socket.c, which are part of dejavm.core. Never loaded.

---@class dejavm.core
local core = {}

---@class dejavm.core.Machine
local Machine = {}

---@class dejavm.core.Watcher: userdata
local Watcher = {}

---A watchpoint, or with neither `reads` nor `writes` a breakpoint.
---@alias dejavm.core.Point { address: integer, size?: integer, reads?: boolean, writes?: boolean }

---checker/watcher.h explains these two.
---@class dejavm.core.WatchQuery
---@field points? table<any, dejavm.core.Point>
---@field stops? boolean at the first sighting
---@field thread? integer whose last step is wanted; -1 for any
---@field awaits? boolean that thread's arrival is a sighting
---@field excuses? boolean its breakpoints are not
---@field passed_start? integer of code in which it does not arrive
---@field passed_size? integer
---@field needs? integer an address that Linux must first page in, which changes the run
---@field needs_to_write? boolean

---@class dejavm.core.Sighting
---@field kind "breakpoint"|"watchpoint"|"arrival"|"program"|"step"|"diversion"
---@field position integer
---@field thread integer
---@field address integer
---@field access? "read"|"write"|"any"

---@param follows_command? boolean see only the command of a Linux guest
---@return dejavm.core.Watcher
function core.watcher(follows_command) end

---Calls a function while the machine is watched. It must not restore or close the machine.
---@param handle dejavm.core.Machine
---@param query dejavm.core.WatchQuery
---@param action function
---@param ... any
---@return any result
---@return dejavm.core.Sighting? sighting
---@return dejavm.core.Sighting? last_step
function Watcher:call(handle, query, action, ...) end

---@return string saved what it knows of the command
function Watcher:save() end

---@param saved string
function Watcher:restore(saved) end

---@return integer[] threads of the command
---@return integer? running
function Watcher:threads() end

---@param thread integer
---@return table<string, string> bytes by name, as the thread last left ring 3
function Watcher:registers(thread) end

---No journal entry is made.
---@param thread integer
---@param name string
---@param bytes string
function Machine:set_register(thread, name, bytes) end

---@param instructions integer
function Machine:set_count(instructions) end

---@param offset integer
---@param size integer
---@return string bytes fewer at the disk's end
function Machine:read_disk(offset, size) end

---@param address integer
---@return string? page nil outside RAM
function Machine:read_physical(address) end

---@class dejavm.core.Executable
---@field bytes string
---@field arguments string each ends with NUL
---@field entry integer
---@field headers integer the address of the program headers
---@field header_count integer

---@return dejavm.core.Executable
function Machine:executable() end

---@class dejavm.core.Socket: userdata
local Socket = {}

---@param port integer on the loopback interface; 0 for any
---@return dejavm.core.Socket
---@return integer port
function core.listen(port) end

---@return dejavm.core.Socket
function Socket:accept() end

---@param waits boolean
---@return string? bytes nil once the peer has gone
function Socket:receive(waits) end

---@param bytes string
function Socket:send(bytes) end

function Socket:close() end
