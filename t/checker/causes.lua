-- The checker gives a cause only if it fits what differs. t/checker/leaks.t tests the causes of real runs.
local causes = require "dejavm.checker.causes"
local tap = require "lib.tap"

local RAX, RCX, RIP = { "rax", "0x1", "0x2" }, { "rcx", "0x0", "0x1" }, { "rip", "0x401000", "0x401003" }
local CARRY, BYTE = { "rflags", "0x202", "0x203" }, { "0x7000", "00", "ff" }

---@param text string An instruction, or "syscall NAME".
---@param ... string[] The name or address of something that differs, and its two values.
---@return dejavm.Evidence
local function evidence(text, ...)
  local found = { text = text, mnemonic = text:match "%S+", syscall = text:match "^syscall (.*)" }
  found.registers, found.memory, found.fields = {}, {}, {}
  for _, row in ipairs { ... } do
    local is_memory, is_field = row[1]:match "^0x", row[1]:match "%." or row[1] == "current"
    table.insert(is_memory and found.memory or is_field and found.fields or found.registers,
      { [is_memory and "address" or "name"] = row[1], a = row[2], b = row[3] })
  end
  return found
end

---@param text string
---@param ... string[]
---@return string
local function cause(text, ...)
  return causes.sentence(evidence(text, ...), true)
end

---@param sentence string
---@param names string
local function only_lists(sentence, names)
  tap.is(sentence:match "left different values in (.*)%. The checker does not know why%.$", names, sentence)
end

tap.test("undefined flags are blamed only if nothing else differs", function()
  tap.like(cause("div rcx", CARRY), "^DIV left flags that the architecture does not define")
  tap.like(cause("sar rsi, 0x01", { "rflags", "0x256", "0x246" }), "^SAR left flags")
  only_lists(cause("div rcx", RAX), "rax")
  only_lists(cause("div rcx", RAX, CARRY), "rax and rflags")
  only_lists(cause("div rcx", { "rflags", "0x202", "0x602" }), "rflags")
  only_lists(cause("imul rcx", CARRY), "rflags")
end)

tap.test("an estimate may differ only in its last bits", function()
  tap.like(cause("rcpss xmm0, xmm0", { "xmm0", "0x3eaaa000", "0x3eaaaaab" }), "an estimate")
  only_lists(cause("rcpss xmm0, xmm0", { "xmm0", "0x3eaaa000", "0x3faaa000" }), "xmm0")
  only_lists(cause("rcpps xmm0, xmm0", { "xmm0", "0x3eaaa000", "0x3eaaa0000000000000000000" .. "3eaaa000" }), "xmm0")
end)

tap.test("PUSHF is blamed on stepping only for the trap flag", function()
  tap.like(cause("pushfq", { "0x7001", "02", "03" }), "single%-stepped")
  only_lists(cause("pushfq", { "0x7000", "02", "03" }), "memory")
  only_lists(cause("pushfq", { "0x7001", "02", "0a" }), "memory")
end)

tap.test("RDTSCP has two sources", function()
  tap.like(cause("rdtscp", RAX), "^RDTSCP read the host's time%-stamp counter, which")
  tap.like(cause("rdtscp", RCX), "^RDTSCP told the guest which host core")
  tap.like(cause("rdtscp", RAX, RCX), "time%-stamp counter, and told the guest which host core")
  only_lists(cause("rdtsc", RCX), "rcx")
end)

tap.test("other instructions that read the host must differ in their results", function()
  only_lists(cause("rdrand rax", BYTE), "memory")
  only_lists(cause("cpuid", RIP), "rip")
  only_lists(cause("fxsave [rsp]", RAX, BYTE), "rax and memory")
  only_lists(cause("in al, 0x71", { "rtc.selected", "0x0", "0x1" }), "rtc.selected")
end)

tap.test("the loader is blamed only for what it should trap", function()
  tap.like(causes.sentence(evidence("rdrand rax", RAX, RIP), false), "; the loader did not turn it into a trap%.$")
  only_lists(causes.sentence(evidence("add rax, rcx", RAX), false), "rax")
end)

tap.test("a system call's reason must fit what it returned", function()
  tap.like(cause("syscall stat", BYTE), "stat differs between runs: the file's times")
  tap.is(cause("syscall stat", RAX, BYTE), "The result of the system call stat differs between runs.")
  only_lists(cause("syscall nanosleep", { "threads[1].wait.deadline_ns", "0x1", "0x2" }), "threads[1].wait.deadline_ns")
end)

tap.test("a device is blamed for its timing only if just its deadline differs", function()
  for _, device in ipairs { "fs", "block", "data_block" } do
    tap.like(cause("mov [rax], edx", { device .. ".deadline_ns", "0x1", "0x2" }), "^The disk's answer is due")
  end
  only_lists(cause("wrmsr", { "apic.requested", "0x1", "0x2" }), "apic.requested")
  only_lists(cause("mov [rax], edx", BYTE, { "fs.deadline_ns", "0x1", "0x2" }), "memory and fs.deadline_ns")
  only_lists(cause("rep stosb", RCX, { "clock.now_ns", "0x1", "0x2" }), "rcx and clock.now_ns")
end)

tap.test("the scheduler is not blamed when one thread got two results", function()
  local current = { "current", "0x0", "0x1" }
  tap.like(cause("mov rax, rcx", RAX, RIP, current), "^The scheduler")
  only_lists(cause("syscall futex", RAX, current), "rax and current")
end)

tap.test("the translator is blamed for what it should compute as the interpreter does", function()
  local division, counter = evidence("div rcx", CARRY), evidence("rdtsc", RAX)
  division.tests_translator, counter.tests_translator = true, true
  tap.like(causes.sentence(division, true), "bug in DejaVM")
  tap.like(causes.sentence(counter, true), "time%-stamp counter")
end)

tap.test("a long list is cut short, and an empty one is put in words", function()
  local rows = {}
  for number = 8, 15 do
    rows[#rows + 1] = { "r" .. number, "0x0", "0x1" }
  end
  only_lists(cause("nop", table.unpack(rows)), "r8, r9, r10, r11, r12 and 3 more")
  tap.like(cause "div rcx", "left no difference in a register")
end)

tap.done()
