# make paper builds build/paper/dejavm.pdf from the results in RESULTS.
# make figures rewrites the measured figures in FIGURE_PAGES from the same results.

RESULTS ?= results
FIGURE_PAGES := README.md docs/examples.md docs/experiments.md
PAPER := $(BUILD)/paper
TYPESET = TEXINPUTS=paper:$(PAPER): pdflatex -interaction=batchmode -halt-on-error -output-directory=$(PAPER) \
	dejavm.tex >/dev/null || { grep -A 4 '^!' $(PAPER)/dejavm.log; false; }

# The path travels in the environment, where no character needs quoting.
export RESULTS

# The second pass fills in the references, which can move what they point to.
.PHONY: paper
paper: $(BUILD)/dejavm
	$(BUILD)/dejavm run paper/main.lua "$$RESULTS" $(PAPER)
	$(TYPESET)
	$(TYPESET)
	$(TYPESET)
	@! grep -i 'warning.*undefined' $(PAPER)/dejavm.log
	@echo "$(PAPER)/dejavm.pdf is ready."

.PHONY: figures
figures: $(BUILD)/dejavm
	$(BUILD)/dejavm run paper/pages/main.lua "$$RESULTS" $(FIGURE_PAGES)
