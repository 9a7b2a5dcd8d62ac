PYTHON ?= python3
BIN := .venv/bin
# Without PYTHONPATH, pip does not take the packages of a sourced ROS for installed ones.
INSTALL := PYTHONPATH= $(BIN)/pip install --quiet --constraint constraints.txt
ROS := test/ros/setup

# The ROS that the tests and the ROS demo run on: sourced, wheels or none.
ROS_KIND := $(shell $(ROS)/choose $(firstword $(wildcard $(BIN)/python) $(PYTHON)))
ifeq ($(ROS_KIND),sourced)
INTERFACES := .venv/workspace/built
# This checkout goes before any copy of it in a sourced workspace.
WITH_ROS := . .venv/workspace/local_setup.sh && PYTHONPATH="$(CURDIR)/src:$$PYTHONPATH"
else ifeq ($(ROS_KIND),wheels)
INTERFACES := .venv/interfaces
endif
NO_ROS := Source ROS 2 Jazzy and use its Python, or use x86-64 with no ROS sourced

.PHONY: install demo ros-demo test lint system-packages check-ubuntu check-lower-bounds

install: .venv/product .venv/kernels
	$(BIN)/cogs setup

demo: install
	$(BIN)/cogs demo --out out/demo --overwrite

ifeq ($(ROS_KIND),none)
ros-demo:
	$(error There is no ROS to run on. $(NO_ROS))
else
ros-demo: install $(INTERFACES)
	$(WITH_ROS) $(BIN)/cogs demo --ros --out out/ros-demo --overwrite
endif

test: .venv/dev $(if $(filter wheels,$(ROS_KIND)),.venv/ros)
	$(MAKE) --jobs 2 --output-sync install lint $(INTERFACES) system-packages
	$(WITH_ROS) $(BIN)/pytest -p xdist --numprocesses 2 --dist loadfile $(TESTS)
ifeq ($(ROS_KIND),none)
	@echo "The tests that need ROS were skipped. $(NO_ROS)."
endif

system-packages:
	test/install-system-packages

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

check-ubuntu check-lower-bounds: check-%:
	test/installs/check $*

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) --editable '.[view]'
	touch $@

.venv/dev: .venv/product
	$(INSTALL) --editable '.[dev]'
	touch $@

.venv/ros: $(ROS)/requirements.txt .venv/product
	$(INSTALL) --requirement $<
	touch $@

.venv/interfaces: .venv/ros $(shell find src/cogs_msgs $(ROS) -type f -not -name '*.pyc')
	$(ROS)/colcon-build --paths src/cogs_msgs $(ROS)/tf2_msgs --build-base .venv/build \
		--merge-install --install-base .venv
	cp $(ROS)/tf2_ros.py .venv/lib/python3*/site-packages
	touch $@

.venv/workspace/built: $(shell find src/cogs_msgs -type f) | .venv/product
	$(ROS)/colcon-build --paths src/cogs_msgs --build-base .venv/workspace-build \
		--merge-install --install-base $(@D)
	touch $@

# Numba notices a change to a kernel's own file, but not to the files that it calls into.
.venv/kernels: $(shell find src/cogs_core -name '*.py') | .venv/product
	find src -name '*.nb[ic]' -delete
	touch $@
