---@meta
-- What the explorer needs of a program or a script. program.lua and scenario.lua provide it.

---@alias dejavm.explore.Draw fun(limit: integer): integer

---@class dejavm.explore.Place
---@field position integer
---@field thread integer
---@field address integer of the instruction
---@field word? integer the aligned address that it uses

---@class dejavm.explore.Target
---@field kind "program"|"linux"|"script"
---@field identity string differs if the runs would
---@field command string[]
---@field subject any the machine or the world
---@field length integer of a plain run
---@field start_up integer how much of that is before anything can be explored
---@field is_long? boolean a survey cannot see all of one
---@field draw_seed fun(self: any, draw: dejavm.explore.Draw, run: integer): integer for a first turn
---@field draw_faults fun(self: any, draw: dejavm.explore.Draw): dejavm.Fault[]
---@field begin fun(self: any, turn: dejavm.explore.Turn) goes back to the end of the set-up
---@field turn fun(self: any, turn: dejavm.explore.Turn)
---@field position fun(self: any): integer
---@field advance fun(self: any, position: integer): boolean to there or just past it; false if the run has ended
---@field inject fun(self: any, fault: dejavm.Fault)
---@field hold fun(self: any, hold: dejavm.explore.Hold): boolean advances to it; false if it came to nothing
---@field survey fun(self: any, seed: integer, wanted: table): dejavm.explore.Place? picks one ahead, with the
---`address` or `word` that is wanted, if any, and comes back
---@field finish fun(self: any): dejavm.explore.Failure?
---@field save fun(self: any): any a snapshot, if one can hold where the run is
---@field load fun(self: any, snapshot: any)
---@field anew fun(self: any, watch: fun(options: dejavm.RecorderOptions)): dejavm.explore.Target calls `watch` to
---have all that follows recorded, and makes the set-up again; its first turn must come next
---@field describe fun(self: any): dejavm.explore.Ending of such a target, once it has finished

---@class dejavm.explore.Ending
---@field recording table<string, any> the fields that say how it ended
---@field preemptions table[] the places of the holds
---@field output string
