-- What a snapshot says about itself, and who owns the pages that changed.
local dejavm = require "dejavm"
local tap = require "lib.tap"

local MAPPED, HEAP, STACK, CHILD, FILED, REWRITTEN, PAGE = 300, 20, 30, 200, 100, 50, 4096

local function around_writes(options)
  local vm = dejavm.machine(options)
  assert(vm:run { mark = "before" }.reason == "mark")
  local before = vm:snapshot()
  assert(vm:run { mark = "after" }.reason == "mark")
  return vm, before, vm:snapshot()
end

local function near(value, least, slack, what)
  tap.ok(value >= least and value <= least + slack, ("%s: %d, expected %d to %d"):format(what, value, least,
    least + slack))
end

local function owned(difference, process, mapping)
  for _, owner in ipairs(difference.owners) do
    if owner.process == process and owner.mapping == mapping then
      return owner.pages, owner
    end
  end
  return 0
end

for name, options in pairs {
  program = { program = "build/t/writers" }, Linux = { program = "build/t/writers", args = { "more" }, linux = true },
} do
  tap.test("statistics and owners: " .. name, function()
    local vm <close>, before, after = around_writes(options)
    local stats, difference, total = after:stats(), before:diff(after), 0
    tap.is(stats.changed_pages, #difference.pages)
    tap.ok(stats.dirty_pages >= stats.changed_pages + REWRITTEN, "pages that get their old bytes are only dirty")
    near(stats.bytes, stats.new_pages * PAGE, stats.new_pages * 64 + stats.new_nodes * 128, "bytes")
    local parts = stats.parts
    tap.ok(parts.pages > 0 and math.abs(parts.collect + parts.pages + parts.tree + parts.state - stats.seconds) < 1e-9,
      "the parts add up")
    near(owned(difference, "writers", "[anonymous]"), MAPPED, 4, "mapped")
    near(owned(difference, "writers", "[heap]"), HEAP, 3, "heap")
    near(owned(difference, "writers", "[stack]"), STACK, 3, "stack")
    if options.linux then
      near(owned(difference, "child", "[anonymous]"), CHILD, 4, "the child")
      near(owned(difference, "kernel", "page cache"), FILED, 40, "the file")
      tap.ok(owned(difference, "kernel", "page tables") > 0, "page tables")
    end
    for _, owner in ipairs(difference.owners) do
      total = total + #owner.addresses
    end
    tap.is(total, #difference.pages)
    tap.is(after:diff(before).owners, difference.owners)
    local stamps = 0
    for _, address in ipairs(select(2, owned(difference, "writers", "[anonymous]")).addresses) do
      stamps = stamps + (after:read(address + 4, 4) == "\1\0\0\0" and 1 or 0)
      tap.is(vm:read_physical(address, PAGE), after:read(address, PAGE))
    end
    tap.is(stamps, MAPPED)
    tap.is({ after:time(), after:hash() }, { (vm:time()), vm:hash() })
    tap.is(vm:snapshot():stats().dirty_pages, 0)
    tap.raises("the size must be from 0", after.read, after, 0, "2G")
  end)
end

tap.test("a hash in between does not hide pages, and a restore starts afresh", function()
  local vm <close>, before, after = around_writes { program = "build/t/writers" }
  vm:restore(before)
  vm:run { instructions = 500 }
  vm:hash()
  vm:restore(before)
  vm:run { mark = "after" }
  vm:hash()
  local again = vm:snapshot():stats()
  tap.is({ again.changed_pages, again.new_pages, again.bytes }, { after:stats().changed_pages, 0, 0 })
end)

tap.test("parents, and what deleting frees", function()
  local vm <close>, before, after = around_writes { program = "build/t/writers", seed = 7 }
  tap.ok(after:parent() == before and before:parent() == nil, "a chain")
  local branch <close> = after:branch()
  tap.ok(branch:snapshot():parent() == after, "of a branch")
  branch:restore(before)
  tap.ok(branch:snapshot():parent() == before, "after a restore")
  local path = os.tmpname()
  dejavm.save(path, { first = before, second = after })
  local loaded = dejavm.load(path)
  os.remove(path)
  tap.ok(loaded.second:parent() == loaded.first, "in a file")
  tap.is(after:freed_bytes(), 0)
  vm:restore(before)
  loaded.second:close()
  collectgarbage()
  local freed, held = after:freed_bytes(), dejavm.store_stats().bytes
  after:close()
  tap.ok(freed > MAPPED * PAGE, "its own pages are freed")
  tap.is(dejavm.store_stats().bytes, held - freed)
end)

tap.test("the three designs share less and less, and give the same hashes", function()
  local added, hashes = {}, {}
  for i, design in ipairs { true, "pages", false } do
    dejavm.deduplicate(design)
    local vm <close>, before, after = around_writes { program = "build/t/writers" }
    vm:restore(before)
    vm:run { mark = "after" }
    local twin <close> = vm:snapshot()
    added[i], hashes[i] = twin:stats(), twin:hash()
    tap.is(twin:diff(after).pages, {})
    before:close()
    after:close()
  end
  dejavm.deduplicate(true)
  tap.is({ added[1].new_pages, added[1].new_nodes, added[2].new_pages }, { 0, 0, 0 })
  tap.ok(added[1].found_nodes > 0 and added[2].new_nodes > added[3].new_nodes and added[3].new_nodes > 0,
    "nodes are shared only with subtrees")
  tap.is(added[3].new_pages, added[3].changed_pages)
  tap.is({ hashes[2], hashes[3] }, { hashes[1], hashes[1] })
  tap.raises("must be a boolean or 'pages'", dejavm.deduplicate, "page")
end)

tap.test("a world sums over its nodes, and names them", function()
  local world <close> = dejavm.world { nodes = { "a", { name = "b", disk = true } } }
  world:run { time = "1s" }
  local before <close> = world:snapshot()
  world.nodes.b:put("/data/file", ("some text"):rep(9000))
  local after <close> = world:snapshot()
  local difference = before:diff(after)
  local pages, disk = owned(difference.nodes.b, "kernel", "disk")
  assert(disk)
  tap.ok(pages >= 20 and disk.node == "b" and #difference.owners >= #difference.nodes.b.owners, "a node's disk")
  tap.is(after:stats().changed_pages, #difference.pages)
  tap.is(after:hash(), world:hash())
  tap.is(after:read(disk.addresses[1], 64, "b"), world.nodes.b:read_physical(disk.addresses[1], 64))
  tap.raises("of which node", after.read, after, 0, 1)
end)

tap.done()
