PYTHON ?= python3
MODEL ?= examples/en-zh
PRECISION ?= fp32
BUNDLE ?= build/$(basename $(notdir $(MODEL:/=)))$(if $(filter fp32,$(PRECISION)),,-$(PRECISION))
DEVICE ?= auto
DATA ?= data
# onnxruntime-gpu where there is an NVIDIA driver.
RUNTIME ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo cuda || echo cpu)

ifeq ($(MODEL:/=),examples/en-zh)
SOURCE ?= examples/en-zh/sample.en
REFERENCES ?= examples/en-zh/sample.ref1.zh examples/en-zh/sample.ref2.zh
endif

export ORT_DISABLE_TELEMETRY ?= 1
export SEQPORT_DATA := $(abspath $(DATA))

PY := .venv/bin/python
PIP := $(PY) -m pip install -qq --disable-pip-version-check -c constraints.txt
ENV := .venv/.$(RUNTIME)
PYTEST := -m pytest -q -n auto --maxprocesses 8 --dist worksteal
SANITIZED := embed/build.sh build/embed-sanitized -DSEQPORT_SANITIZE=address -DCMAKE_BUILD_TYPE=None && \
	embed/build.sh build/embed-threads -DSEQPORT_SANITIZE=thread -DCMAKE_BUILD_TYPE=None
NODE_MODULES := embed/js/node_modules/.package-lock.json
DOUBLE := build/cuda-double
ON_DOUBLE := PYTHONPATH=$(DOUBLE)/packages LD_LIBRARY_PATH=$(DOUBLE)
EVAL = $(PY) -m seqport eval "$(BUNDLE)" --source "$(SOURCE)" --reference $(REFERENCES) \
	--device $(DEVICE) $(EVAL_ARGS)

# With no environment of its own yet, a GPU target uses one that is ready, and installs nothing.
READY = import torch, click, cuda.bindings, iso639, langcodes, msgspec, regex, onnxscript, transformers, sacrebleu, sentencepiece, xdist, onnxruntime as o; \
	o.get_available_providers().index("CUDAExecutionProvider")
GPU_PY = $(shell [ ! -e $(ENV) ] && $(PYTHON) -c '$(READY)' 2>/dev/null && echo $(PYTHON) || echo $(PY))
ON_GPU = py=$(GPU_PY); [ $$py != $(PY) ] || $(MAKE) kernels || $(MAKE) $(ENV) && PYTHONPATH=src:$$PYTHONPATH $$py

.PHONY: help export eval embed package dist jar page kernels test test-js test-kernels test-exhaustive test-hub test-cuda test-embed test-install test-full test-gpu
.PHONY: gpu-report lint bench bench-serve bench-dist bench-command bench-host bench-text bench-files bench-checks
.SILENT:
MAKEFLAGS += --no-print-directory

help: ## list these targets
	awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-13s %s\n", $$1, $$2}' Makefile

export: $(ENV) ## export and verify MODEL; also takes PRECISION, BUNDLE and ARGS
	mkdir -p build
	$(MAKE) kernels >build/kernels.log 2>&1 || \
		echo "the kernels were not built, so int8 and fp16 will be slower; see build/kernels.log" >&2
	$(PY) -m seqport export "$(MODEL)" -o "$(BUNDLE)" --precision $(PRECISION) --device $(DEVICE) $(ARGS)
	$(if $(SOURCE),$(EVAL))

eval: $(ENV) ## gate BUNDLE on SOURCE and REFERENCES; also takes EVAL_ARGS
	$(if $(SOURCE),,$(error give SOURCE=FILE REFERENCES="FILE..."))
	[ -e "$(BUNDLE)" ] || $(MAKE) export SOURCE=
	$(EVAL) --report "$(BUNDLE)-report"

embed: ## the C library and build/embed/seqport-translate; also takes CMAKE_ARGS
	embed/build.sh build/embed $(CMAKE_ARGS)

package: embed ## build/seqport-VERSION-PLATFORM.tar.gz: the C library, ready to move
	embed/package.sh build/embed

jar: ## build/seqport-VERSION.jar: the Java library, which needs the C library to run
	embed/java/build.sh build

dist: .venv/.dist ## what a release would publish, into dist/
	$(PY) tools/dist.py

page: $(NODE_MODULES) ## a static site in build/page that translates with BUNDLE in the browser
	[ -e "$(BUNDLE)" ] || $(MAKE) export SOURCE=
	node embed/js/example/build.js "$(BUNDLE)" build/page

kernels: .venv/.kernels ## the fused kernels, into .venv; export tries this too

test: $(ENV) ## the tests that need no download
	$(PY) $(PYTEST)

test-exhaustive: $(ENV) ## every family, style of module and planted fault
	$(PY) $(PYTEST) -m exhaustive

test-kernels: kernels ## the kernels against their ONNX bodies, under sanitizers, and on every instruction set
	$(PY) $(PYTEST) -m kernels
	$(PY) $(PYTEST) -k int8

test-hub: $(ENV) ## short tests on t5-small
	$(PY) $(PYTEST) -m hub

test-cuda: kernels $(DOUBLE)/libcudart.so.13 ## the CUDA driver, over a stand-in for the CUDA libraries
	$(ON_DOUBLE) $(PY) $(PYTEST) -m double

test-embed: kernels $(DOUBLE)/libcudart.so.13 ## the C library, under sanitizers too, its bindings and its examples
	embed/build.sh build/embed -DSEQPORT_WERROR=ON
	$(SANITIZED)
	embed/package.sh build/embed
	$(PY) $(PYTEST) -m 'embed and not full'

test-js: $(ENV) $(NODE_MODULES) ## the npm package under Node, and its page in Chromium
	$(PY) $(PYTEST) -m 'js and not full'

test-install: $(ENV) ## install from a wheel and a git URL into new environments
	$(PY) -m pytest -q -m install

test-full: .venv/.ray kernels embed dist $(NODE_MODULES) $(DOUBLE)/libcudart.so.13 .venv/.toolkits ## whole corpora, large checkpoints, other toolkits, Ray, Wine and Arm; takes DATA
	$(SANITIZED)
	$(PY) $(PYTEST) --maxprocesses 2 -rsP -m full

test-gpu: ## every family and precision on a real GPU
	$(ON_GPU) $(PYTEST) -m gpu tests/gpu

gpu-report: ## five minutes on a GPU: values, then speed, into build/gpu-report; DEVICE=cpu rehearses
	$(ON_GPU) -m benchmarks.gpu_report --device $(DEVICE:auto=cuda) $(ARGS)

lint: $(ENV) ## ruff, mypy for three systems, the import rules and clang-format
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	printf '%s\n' linux win32 darwin | xargs -P3 -I@ $(PY) -m mypy --platform @ --cache-dir .mypy_cache/@
	.venv/bin/lint-imports
	find embed kernels -name node_modules -prune -o -regex '.*\.\(c\|h\|cpp\|inc\|cu\)' -print | xargs .venv/bin/clang-format --dry-run -Werror

bench: ## compare with other engines; takes DATA, DEVICE=cuda and ARGS
ifneq ($(filter cuda%,$(DEVICE)),)
	$(ON_GPU) -m benchmarks.gpu_report --device $(DEVICE) --values-seconds 0 $(ARGS)
else
	$(MAKE) .venv/.bench kernels
	$(PY) -m benchmarks.cpu --data "$(DATA)" $(ARGS)
endif

bench-serve: .venv/.bench kernels embed $(NODE_MODULES) ## the server and the bindings under load; takes DATA
	$(PY) -m benchmarks.serving --data "$(DATA)" $(ARGS)

bench-dist: .venv/.bench kernels embed ## what make dist wrote, beside a local build; takes DATA
	$(PY) -m benchmarks.dist --data "$(DATA)" $(ARGS)

bench-command: .venv/.bench ## the command's start-up, and a pipe beside a file; takes DATA
	$(PY) -m benchmarks.command --data "$(DATA)" $(ARGS)

bench-text: .venv/.bench ## the text layer: its cost, tags, terms and worst cases; takes DATA
	$(PY) -m benchmarks.text --data "$(DATA)" $(ARGS)

bench-files: .venv/.bench kernels ## whole files beside their strings, and at ten times the size; takes DATA
	$(PY) -m benchmarks.files --data "$(DATA)" $(ARGS)

bench-checks: .venv/.bench kernels ## what the checks catch and mend, and their false alarms; takes DATA
	$(PY) -m benchmarks.checks --data "$(DATA)" $(ARGS)

bench-host: $(DOUBLE)/libcudart.so.13 ## the host's time for a CUDA step, on the stand-in
	$(ON_DOUBLE) $(PY) -m benchmarks.host_time $(ARGS)

# The two builds of ONNX Runtime overwrite each other's files, so both go before one comes.
$(ENV): pyproject.toml constraints.txt
	echo "installing into .venv" >&2
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed")'
	[ -x $(PY) ] || $(PYTHON) -m venv .venv
	[ -e $@ ] || $(PY) -m pip uninstall -qqy onnxruntime onnxruntime-gpu
	rm -f .venv/.cpu .venv/.cuda
	$(PIP) -e ".[$(RUNTIME),export,dev]"
	touch $@

.venv/.kernels: $(shell find kernels -type f -not -name '*.pyc') | $(ENV)
	command -v "$${CXX:-c++}" >/dev/null || { echo "the kernels need a C++17 compiler" >&2; exit 2; }
	$(PIP) ./kernels -C cmake.define.SEQPORT_DEPENDENCIES="$(CURDIR)/build/embed-dependencies/prefix"
	touch $@

$(NODE_MODULES): embed/js/package-lock.json
	npm ci --prefix embed/js --silent --no-audit --no-fund

.venv/.bench .venv/.dist .venv/.ray: .venv/.%: $(ENV)
	$(PIP) -e ".[$*]"
	touch $@

# They pin other versions of PyTorch and protobuf, so they come with only what they import.
.venv/.toolkits: $(ENV)
	$(PIP) --no-deps eole OpenNMT-py
	$(PIP) --no-warn-conflicts aiohttp configargparse fasttext-wheel pillow pyahocorasick pyonmttok rapidfuzz spacy
	touch $@

$(DOUBLE)/packages: constraints.txt | $(ENV)
	rm -rf $@
	$(PIP) --no-deps --target $@ onnxruntime-gpu cuda-bindings cuda-pathfinder \
		$(foreach part,runtime crt nvrtc,'nvidia-cuda-$(part)==13.0.*')

$(DOUBLE)/libcudart.so.13: $(wildcard tests/cuda/double/*.* kernels/src/cuda/*) $(DOUBLE)/packages
	$(PY) tests/cuda/double/build.py $(DOUBLE)/packages $(DOUBLE)
