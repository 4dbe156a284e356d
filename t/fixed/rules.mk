# Guests whose bytes are the same with any toolchain.
test-programs: $(patsubst %.s,build/%,$(wildcard t/fixed/*.s))

build/t/fixed/%: t/fixed/%.s t/fixed/elf.inc
	@mkdir -p $(@D)
	$(AS) -o $(@D)-$*.o $<
	objcopy -O binary -j .text $(@D)-$*.o $@
	chmod +x $@
