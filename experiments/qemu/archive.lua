-- Packs an initramfs ("newc" cpio) for QEMU. It has the files that a Linux guest of DejaVM reads to run the same
-- scripts.
local answers = require "dejavm.files.answers"
local dejavm = require "dejavm"
local job = require "dejavm.image.job"
local node = require "dejavm.api.node"

local KINDS = { file = 0x8000, directory = 0x4000, link = 0xa000 }
local FILE_SECONDS, HELD_TIME_OFFSET = 1577750400, 8

-- The guest's init runs each line that comes in on the serial port. It writes only short markers to that port, and the
-- command's output to a file, so that the slow port does not add to the time.
local INIT = [[#!/bin/sh
export PATH=%s HOME=/root
busybox mount -t proc proc /proc
busybox mount -t devtmpfs devtmpfs /dev
busybox stty -echo
cd /project
echo @ready
while read -r line; do
    echo @begin
    busybox sh -c "$line" </dev/null >/tmp/output
    echo "@end $?"
    echo "@digest $(busybox md5sum </tmp/output)"
done
]]

---@param file file*
---@param name string
---@param mode integer
---@param content string
local function write_member(file, name, mode, content)
  local header = ("070701" .. ("%08x"):rep(13) .. "%s\0")
    :format(0, mode, 0, 0, 1, FILE_SECONDS, #content, 0, 0, 0, 0, #name + 1, 0, name)
  assert(file:write(header, ("\0"):rep(-#header % 4), content, ("\0"):rep(-#content % 4)))
end

---@param known dejavm.core.Answers
---@param path string
---@param status dejavm.files.Status of a file
---@return string content in which a time that is held, as by a compiled Python module, is that of all files
local function content_of(known, path, status)
  answers.ask_for_all(known, path, "")
  local opened = answers.open(known, path)
  local content = opened and opened.read(0, status.size) or ""
  return status.target == "" and content
    or content:sub(1, HELD_TIME_OFFSET) .. string.pack("<I4", FILE_SECONDS) .. content:sub(HELD_TIME_OFFSET + 5)
end

---@param path string
---@param scripts string[] lines for the shell
return function(path, scripts)
  local vm <close> = dejavm.machine { program = "/bin/sh", args = { "-c", ": >/tmp/output; busybox true" } }
  assert(vm:run().status == 0, "the guest has no busybox")
  for _, script in ipairs(scripts) do
    assert(vm:start { "busybox", "sh", "-c", script }:wait().status == 0, script)
  end
  local known, file <close> = assert(node.handle_of(vm):answers()), assert(io.open(path, "wb"))
  for answer in answers.each(known) do
    local status = answer.kind == answers.STATUS and answer.path ~= "/" and answers.status(answer)
    if status then
      write_member(file, answer.path:sub(2), KINDS[status.kind] | status.mode,
        status.kind == "file" and content_of(known, answer.path, status) or status.target)
    end
  end
  local search_path = job.decode(node.handle_of(vm):job()).variables.PATH
  write_member(file, "init", KINDS.file | tonumber("755", 8), INIT:format(search_path))
  write_member(file, "TRAILER!!!", 0, "")
  assert(file:flush())
end
