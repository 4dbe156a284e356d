# make test runs everything; T='t/cli/errors.t t/sim/faults.lua' runs some. t/run says how each kind starts.

LUA_TESTS := $(addsuffix /*.lua,t/util t/checker t/files t/vmm t/sim t/tools t/experiment)
T ?= $(sort $(filter-out t/on-demand/%,$(wildcard t/*/*.t)) $(wildcard $(LUA_TESTS) t/unit/*.c))
PROVE_FLAGS ?= -j2

UNIT_TESTS := $(patsubst %.c,build/sanitized/%,$(wildcard t/unit/*.c))
TEST_GUESTS := $(patsubst t/guests/%.c,build/t/%,$(wildcard t/guests/*.c)) build/t/exceptions \
	$(addprefix build/t/portable.,pie stripped musl musl-pie) \
	$(addprefix build/t/native.,dynamic go-static go-dynamic) \
	build/t/sources.dynamic build/t/probed.dynamic \
	$(addprefix build/t/threads.,musl) $(addprefix build/t/corrupt.,unoptimised pie) \
	$(foreach name,traps shapes,$(addprefix build/t/$(name).,pie stripped bare joined unoptimised musl))

.PHONY: test test-programs sanitized-tests

test: test-programs
	prove $(PROVE_FLAGS) --exec t/run $(T)

test-programs: all $(TEST_GUESTS) sanitized-tests

sanitized-tests: sanitized
	$(MAKE) BUILD=build/sanitized CFLAGS='$(SANITIZERS)' $(UNIT_TESTS)

$(UNIT_TESTS): %: %.o $(VMM_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES) -lcmocka

-include $(UNIT_TESTS:=.d)

# A guest's suffix says how it is built. Assembly of the same name is linked in.
TEST_CC = $(CC)
TEST_LINK = -static
build/t/%.pie: TEST_LINK = -fPIE -static-pie
build/t/%.dynamic: TEST_LINK =
build/t/%.stripped: TEST_LINK = -static -s
build/t/%.bare: TEST_LINK = -static -s -fno-pie -fno-asynchronous-unwind-tables -fno-unwind-tables
build/t/%.joined: TEST_LINK = -static -s -Wl,-z,noseparate-code
build/t/%.unoptimised: TEST_LINK = -static -O0
build/t/%.musl build/t/%.musl-pie: TEST_CC = musl-gcc
# musl-gcc's specs know no -static-pie, so the start-up file that relocates is named by hand.
MUSL_LIBRARY ?= /usr/lib/x86_64-linux-musl
build/t/%.musl-pie: TEST_LINK = -fPIE -nostartfiles -Wl,-static,-pie,--no-dynamic-linker,-z,text \
	-static-libgcc $(addprefix $(MUSL_LIBRARY)/,rcrt1.o crti.o crtn.o)

define test_guest
build/t/%$(1): t/guests/%.c $(wildcard t/guests/*.[Sh]) guest/dejavm.h
	@mkdir -p $$(@D)
	$$(TEST_CC) $$(filter-out -static,$$(GUEST_FLAGS)) $$(TEST_LINK) -o $$@ $$< $$(wildcard t/guests/$$*.S)
endef
$(foreach suffix,.pie .dynamic .stripped .bare .joined .unoptimised .musl .musl-pie,$(eval $(call test_guest,$(suffix))))
$(eval $(call test_guest,))

build/t/busy: TEST_LINK = -static -O3 -march=x86-64-v3

# Go's package net makes a program dynamic unless cgo is off.
build/t/%.go-static build/t/%.go-dynamic: export GOCACHE = $(CURDIR)/build/go-cache
build/t/%.go-static: t/guests/%.go
	CGO_ENABLED=0 go build -o $@ $<
build/t/%.go-dynamic: t/guests/%.go
	CGO_ENABLED=1 go build -o $@ $<

build/t/exceptions: t/guests/exceptions.cc
	@mkdir -p $(@D)
	$(CXX) -O2 -static -pthread -o $@ $<

include t/fixed/rules.mk t/model/rules.mk t/fuzz/rules.mk t/sdk/rules.mk
