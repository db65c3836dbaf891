# Paths are relative, so the checkout's own path may hold spaces.
export PATH := $(CURDIR)/.venv/bin:$(PATH)
PYTHON := .venv/bin/python
PIP_INSTALL := $(PYTHON) -m pip install --quiet --no-compile
JOBS ?= $(shell nproc)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
# pip compiles nothing, so Python must keep what it compiles: torch imports three times as fast.
unexport PYTHONDONTWRITEBYTECODE

SYSTEM_PACKAGES := g++ python3-venv python3-dev libssl-dev libgtest-dev libgmock-dev
CPP_FILES := $(shell find $(wildcard src include python tests bench examples) -name '*.cpp' -o -name '*.h')
BRIDGE := python/nock/_bridge/bridge.cpp
TIDY := .venv/bin/clang-tidy --quiet
python_path = $$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("$1"))')

.PHONY: test demo bench lint format install system-packages
.NOTPARALLEL:

test: install .venv/installed-test
	.venv/bin/cmake --build build
	.venv/bin/ctest --test-dir build --output-on-failure --parallel 2
	$(PYTHON) -m pytest -n 2 tests

demo: install .venv/installed-demo
	$(PYTHON) examples/demo.py

bench: install .venv/installed-bench
	$(PYTHON) -m bench

lint: install .venv/installed-lint
	@.venv/bin/clang-format --dry-run --Werror $(CPP_FILES)
	.venv/bin/ruff format --check
	.venv/bin/ruff check
	.venv/bin/mypy
	@echo $(filter-out $(BRIDGE) %.h,$(CPP_FILES)) | xargs -n 1 -P $(JOBS) $(TIDY) -p build
	@$(TIDY) $(BRIDGE) -- -std=c++20 -Wall -Wextra -I python/nock -I include -isystem build/include \
	  -isystem "$(call python_path,include)" -isystem "$(call python_path,platlib)/torch/include"

format: .venv/installed-lint
	@.venv/bin/clang-format -i $(CPP_FILES)
	.venv/bin/ruff check --fix-only
	.venv/bin/ruff format

# An editable install. It configures the C++ tests, which only `make test` builds.
install: .venv/installed-build
	@echo "Building Nock; the first build takes a few minutes"
	@$(PIP_INSTALL) --no-build-isolation --no-deps --no-index --editable . \
	  --config-settings cmake.define.NOCK_BUILD_TESTS=ON

# Installs one of pyproject.toml's dependency groups.
.venv/installed-%: pyproject.toml | .venv/created
	@echo "Installing the Python packages for $*"
	@$(PIP_INSTALL) --group $*
	@touch $@

.venv/created: | system-packages
	test -x .venv/bin/pip || python3 -m venv .venv
	$(PIP_INSTALL) 'pip>=25.1'
	@touch $@

system-packages:
	@test -e /etc/debian_version || exit 0; \
	missing=$$(for package in $(SYSTEM_PACKAGES); do \
	  dpkg-query -Wf '$${Status}' $$package 2>/dev/null | grep -q 'ok installed' || echo $$package; \
	done); \
	test -n "$$missing" || exit 0; \
	echo Installing $$missing; \
	sudo=$$(test $$(id -u) = 0 || echo sudo); \
	$$sudo apt-get update && $$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y $$missing
