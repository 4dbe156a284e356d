# Two jobs, each of which prints one line.
all: left right

left right:
	@echo $@ is done
