PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
ROS := test/ros/setup

.PHONY: install demo ros-demo test lint

install: .venv/product .venv/kernels

demo: install
	$(BIN)/cogs demo --out out/demo --overwrite

ros-demo: install .venv/interfaces
	$(BIN)/cogs demo --ros --out out/ros-demo --overwrite

test: lint .venv/kernels .venv/interfaces
	test/install-system-packages
	$(BIN)/pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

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

# Numba notices a change to a kernel's own file, but not to the files that it calls into.
.venv/kernels: $(shell find src/cogs_core -name '*.py') | .venv/product
	find src -name '*.nb[ic]' -delete
	touch $@
