$(BUILD)/t/model/list: $(BUILD)/t/model/list.o $(VMM_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LIBRARIES)

test-programs: $(BUILD)/t/model/list

-include $(BUILD)/t/model/list.d
