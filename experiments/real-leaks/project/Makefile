# Four jobs that do not depend on one another.
.PHONY: all apple pear plum quince
all: apple pear plum quince
apple pear plum quince:
	@cat folder/$@.txt
