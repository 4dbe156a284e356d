# make build/t/differential, then run it with --help. Its objects cannot be in a folder of its name.
DIFFERENTIAL_OBJECTS := $(patsubst t/differential/%.c,$(BUILD)/t/differential.objects/%.o, \
	$(wildcard t/differential/*.c))

$(BUILD)/t/differential: $(DIFFERENTIAL_OBJECTS) $(VMM_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES) -lm

$(BUILD)/t/differential.objects/%.o: t/differential/%.c
	@mkdir -p $(@D)
	$(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

-include $(DIFFERENTIAL_OBJECTS:.o=.d)
