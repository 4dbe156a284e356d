SDK_GUESTS := $(addprefix build/t/,properties.musl properties.pie properties.cxx voidstar voidstar.linked)

test-programs: $(SDK_GUESTS)

build/t/properties.cxx: t/guests/properties.c guest/dejavm.h
	@mkdir -p $(@D)
	$(CXX) $(filter-out -Wstrict-prototypes,$(GUEST_FLAGS)) -x c++ -o $@ $<

build/t/voidstar: t/sdk/voidstar.c
	@mkdir -p $(@D)
	$(CC) -O2 $(WARNINGS) -o $@ $< -ldl

# Instrumented, and linked with a library that the host then cannot find.
build/t/voidstar.linked: t/sdk/voidstar.c build/guest/libvoidstar.so
	@mkdir -p $(@D)
	$(CC) -O2 $(WARNINGS) -fsanitize-coverage=trace-pc,trace-cmp -o $@ $< -ldl -Lbuild/guest -lvoidstar
