PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-newest lint pictures

demo: .venv/has-gui,video
	@[ -z "$$DISPLAY$$WAYLAND_DISPLAY" ] || sh scripts/system-packages.sh window
	$(BIN)/xa-layers demo --overwrite

test: .venv/has-gui,video,test
	@sh scripts/system-packages.sh test
	$(BIN)/pytest -n 2 --dist loadfile

# The newest Python with the newest libraries. To save time, it leaves real runs and most tests of
# the window and of the studies to `make test`.
NEWEST_TESTS := $(filter-out tests/plugin/ tests/study/,$(wildcard tests/*/ tests/test_*.py)) \
  tests/plugin/test_separate_dock.py tests/plugin/test_patient_dock.py tests/study/test_compare.py
test-newest:
	[ -x .venv-newest/bin/python ] || micromamba create -y -q -p ./.venv-newest -c conda-forge python=3.14 pip
	.venv-newest/bin/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable ".[gui,video,test]"
	XA_LAYERS_TEST_DATA= .venv-newest/bin/python -m pytest -n 2 --dist loadfile $(NEWEST_TESTS)

lint: .venv/has-gui,video,lint
	@sh scripts/system-packages.sh window
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate --imports napari-xa-layers

# Redraws the manual's pictures from the phantom.
pictures: .venv/has-gui,video
	@sh scripts/system-packages.sh test
	for script in docs/scripts/*.py; do \
	  xvfb-run -a -s "-screen 0 1600x1000x24" $(BIN)/python $$script || exit 1; \
	done

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; name it with PYTHON=...")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh scripts/system-packages.sh venv
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	@echo "Installing napari-xa-layers[$*] into .venv; this takes a few minutes."
	$(BIN)/pip install --quiet --editable ".[$*]"
	@touch $@
