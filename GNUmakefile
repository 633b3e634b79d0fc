# One non-recursive build. Everything made goes under $(BUILD); `make help` lists the targets.

BUILD ?= build
CFLAGS ?= -O2 -g
# Debian's own interpreter, which sees the modules that apt installs.
PYTHON ?= /usr/bin/python3

WARNINGS := -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wcast-qual -Wno-missing-field-initializers
LANGUAGE := -std=gnu17 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I.
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(CPPFLAGS) $(CFLAGS) -pthread -ffunction-sections \
	-fdata-sections $(OBJECT_FLAGS)
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -Wl,--gc-sections -Wl,--as-needed

ADDRESS_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer

# The collector is one file to copy, so it is static and stripped. Sanitizers need this emptied.
COLLECT_LINKAGE ?= -static -s
FORMAT_LIBS := -larchive -lcjson -lnettle -lelf -ldeflate -lz -lm
# The collector decompresses nothing, though libelf.a could; see collect/bundle/libelf_gap.c.
LEFT_OUT := $(addprefix ZSTD_,createCCtx compressStream2 freeCCtx decompress isError) \
	inflateInit_ inflate inflateReset inflateEnd
COLLECT_LIBS := $(patsubst %,-Xlinker --defsym=%=decompressor_left_out,$(LEFT_OUT)) \
	-larchive -lelf -ldeflate -lz -lm
FINALIZE_LIBS := -ldw -lcapstone -liberty -lzstd $(FORMAT_LIBS)

# Debian and Ubuntu packages. Each library is listed with a header that shows it is there.
LIBRARIES := libc6-dev:stdio.h zlib1g-dev:zlib.h libarchive-dev:archive.h libelf-dev:libelf.h \
	libdw-dev:elfutils/libdw.h libcjson-dev:cjson/cJSON.h libiberty-dev:libiberty/demangle.h \
	libdeflate-dev:libdeflate.h libzstd-dev:zstd.h libcapstone-dev:capstone/capstone.h \
	nettle-dev:nettle/md5.h
BUILD_PACKAGES := gcc $(foreach library,$(LIBRARIES),$(firstword $(subst :, ,$(library))))
ON_UBUNTU := $(shell grep -sx ID=ubuntu /etc/os-release)
CROSS_PACKAGES := gcc-aarch64-linux-gnu libc6-dev-arm64-cross
TEST_PACKAGES := libcmocka-dev python3 python3-pytest python3-pytest-xdist python3-dbg libc6-dbg g++ clang llvm \
	binutils elfutils util-linux bzip2 xz-utils zstd
TEST_PACKAGES += $(CROSS_PACKAGES) qemu-system-arm cpio
TEST_PACKAGES += redis-server redis-tools gcc-i686-linux-gnu libc6-dev-i386-cross
TEST_PACKAGES += debuginfod libdebuginfod1
TEST_PACKAGES += libtbb-dev golang-go
TEST_PACKAGES += $(if $(ON_UBUNTU),linux-tools-generic,linux-perf)
TEST_PACKAGES += musl-tools lld mold dwz rustc gfortran libomp-dev
# Ubuntu has Chromium only as a snap, so there the tests of the page are skipped.
TEST_PACKAGES += $(if $(ON_UBUNTU),,chromium chromium-driver python3-selenium)
TEST_PACKAGES += locales nodejs node-typescript default-jdk-headless strace
TEST_PACKAGES += python3-dev gunicorn python3-flask
TEST_PACKAGES += openmpi-bin time
TEST_PACKAGES += dpkg-dev groff-base git
# The debug info of gold, the benchmarks' large C++ program.
BENCH_PACKAGES := binutils-$(subst _,-,$(shell uname -m))-linux-gnu-dbg
LINT_PACKAGES := libcmocka-dev clang-format clang-tidy shellcheck flake8
LINT_PACKAGES += eslint node-typescript
# For arm64. These are not installed, only unpacked under $(ARM64_ROOT).
ARM64_LIBRARIES := libdeflate-dev libarchive-dev libelf-dev zlib1g-dev libzstd-dev libcjson-dev
# For amd64, and only unpacked too: the guests' kernel, and the servers of test-filesystems.
AMD64_PACKAGES := linux-image-amd64 busybox-static netbase dosfstools exfatprogs \
	nfs-kernel-server nfs-common rpcbind libtirpc3 libtirpc-common libwrap0 libevent-core-2.1-7 \
	samba samba-libs libldb2 libtalloc2 libtdb1 libtevent0 libwbclient0 liburing2 libcups2 libpopt0
GUEST_PACKAGES := linux-image-cloud-arm64 busybox-static

sources = $(sort $(shell find $(1) -name '*.c' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(call sources,$(1)))
PARTS := format collect finalize report
PROGRAMS := $(addprefix $(BUILD)/bin/prof-,collect finalize report)
UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/test_*.c))
UNIT_TESTS += $(BUILD)/tests/replay
UNIT_HELPERS := $(filter-out $(BUILD)/obj/tests/unit/test_%,$(call objects,tests/unit))
FUZZ_OBJECTS := $(filter-out %/entry.o %/record.o %/replay.o,$(call objects,tests/fuzz))
# For unit tests. A test takes from an archive only what it uses, so no main() comes along.
ARCHIVES := $(patsubst %,$(BUILD)/lib/lib%.a,collect finalize report format)

.PHONY: test-slow test-filesystems test-guest guest-amd64
.PHONY: build-address build-thread test-address test-thread
.PHONY: fuzz fuzzer bench peers all help deps demo test test-unit test-system lint lint-format lint-compile lint-tidy \
	lint-scripts lint-page reformat clean check-packages collect-aarch64 guest current-go duckdb
.DELETE_ON_ERROR:
.SECONDARY:
.SECONDEXPANSION:

all: $(PROGRAMS)

help:
	@echo 'make            build the three programs into $(BUILD)/bin/'
	@echo 'make deps       install what the build needs; with test or lint, what they need too'
	@echo 'make collect-aarch64'
	@echo '                cross-build the collector into $(BUILD)/aarch64/bin/'
	@echo 'make install    put them under $$(DESTDIR)$(PREFIX); uninstall removes them'
	@echo 'make deb        make Debian packages in $(BUILD)/; dist makes a source tarball'
	@echo 'make demo       profile a small program and print its report'
	@echo 'make test       run the unit tests (test-unit) and the system tests (test-system)'
	@echo 'make test-slow  run the aarch64 guest, and the matrices of compilers and real programs'
	@echo 'make test-address, make test-thread'
	@echo '                run them under ASan and UBSan, or the threaded ones under TSan'
	@echo 'make test-languages'
	@echo '                test the names of Zig, D, OCaml and Julia; with deps, from conda-forge'
	@echo 'make test-runtimes'
	@echo '                test each version of Python, Java and Node; with deps, from conda-forge'
	@echo 'make test-filesystems'
	@echo '                use results on NFS, SMB, FAT and exFAT, in a qemu guest'
	@echo "make test-guest run the live tests on Debian's amd64 kernel, as root and as a user"
	@echo 'make guest-amd64'
	@echo '                prepare that guest for tests/guest/run.py, which runs any command in it'
	@echo 'make fuzz       run libFuzzer on each parser for FUZZ_SECONDS'
	@echo 'make bench      measure beside perf and other profilers, and print ratios'
	@echo 'make lint       run the formatters in check mode, the linters and a strict compile'
	@echo 'make reformat   format the C sources'
	@echo 'make clean      remove $(BUILD)/'

# ---- Packages

goal = $(filter $(1),$(MAKECMDGOALS))
PACKAGES := $(sort $(BUILD_PACKAGES) $(if $(call goal,test% guest-amd64 bench fuzz%),$(TEST_PACKAGES))\
	$(if $(call goal,test-filesystems test-guest guest-amd64),qemu-system-x86) \
	$(if $(call goal,fuzz%),libclang-rt-dev) $(if $(call goal,deb),dpkg-dev) \
	$(if $(call goal,collect-aarch64),$(CROSS_PACKAGES)) $(if $(call goal,demo),libc6-dbg) \
	$(if $(call goal,lint% reformat),$(LINT_PACKAGES)) $(if $(call goal,bench),$(BENCH_PACKAGES)))
# Even with -j, `make deps X` installs before it starts on X.
AFTER_DEPS := $(call goal,deps)

deps:
	@command -v apt-get >/dev/null || \
		{ echo 'make deps needs apt-get; install the likes of: $(PACKAGES)' >&2; exit 1; }
	@missing=; for package in $(PACKAGES); do \
		dpkg-query -W -f='$${db:Status-Status}\n' $$package 2>/dev/null | grep -qx installed || \
			missing="$$missing $$package"; \
	done; \
	[ -n "$$missing" ] || exit 0; \
	echo "installing$$missing"; \
	as_root=; [ "$$(id -u)" = 0 ] || as_root=sudo; \
	$$as_root apt-get update -q && $$as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qy --no-install-recommends $$missing

check-packages: | $(AFTER_DEPS)
	@missing=; \
	if command -v $(firstword $(CC)) >/dev/null; then \
		for library in $(LIBRARIES); do \
			echo | $(CC) $(CPPFLAGS) -E -include $${library#*:} - >/dev/null 2>&1 || \
				missing="$$missing $${library%:*}"; \
		done; \
	else missing=' $(BUILD_PACKAGES)'; fi; \
	[ -z "$$missing" ] || \
		{ echo "missing packages:$$missing; run 'make deps' to install them" >&2; exit 1; }

# ---- Programs

$(BUILD)/obj/%.o: %.c | check-packages
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(COMPILE) -MMD -MP -c $< -o $@

# The collector must stay within 1.5 MB, so only the code that does most for a sample is built for
# speed.
FAST_COLLECTOR_PARTS := $(addprefix collect/,runtimes/reader sampler/perf/ring_buffer.c \
	sampler/perf/rings.c sampler/perf/spill_queue.c stacks/signal_context.c)
$(filter-out $(call objects,$(FAST_COLLECTOR_PARTS)),$(call objects,collect)) \
	$(call objects,$(addprefix format/,command_words.c elf/reader.c elf/synthetic_sections.c events \
	jitdump manifest result warning.c) $(patsubst %,format/support/%.c,command_line console error \
	file nearest staged thread_pool values)): CFLAGS += -Os
# Its unwind tables then go into the debug info, and are stripped with that.
$(call objects,collect): CFLAGS += -fno-asynchronous-unwind-tables -fno-unwind-tables

# The assembler reads these, so the compiler does not list them.
$(BUILD)/obj/report/page/page.o: $(wildcard $(addprefix report/page/*.,html css js))

$(BUILD)/lib/lib%.a: $$(call objects,$$*)
	@mkdir -p $(@D)
	@rm -f $@
	@$(AR) qcs $@ $^

$(BUILD)/bin/prof-collect: LIBS = $(COLLECT_LINKAGE) $(COLLECT_LIBS)
$(BUILD)/bin/prof-finalize: LIBS = $(FINALIZE_LIBS)
$(BUILD)/bin/prof-report: LIBS = $(FORMAT_LIBS)
$(BUILD)/bin/prof-%: $$(call objects,$$*) $(BUILD)/lib/libformat.a
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(LINK) $^ $(LIBS) $(LDLIBS) -o $@

-include $(patsubst %.o,%.d,$(call objects,$(PARTS) tests/unit tests/fuzz))

demo: $(PROGRAMS)
	@rm -rf $(BUILD)/demo
	@mkdir -p $(BUILD)/demo
	$(CC) -O2 -g -pthread tests/programs/demo.c -o $(BUILD)/demo/demo
	$(BUILD)/bin/prof-collect -r $(BUILD)/demo/result.tar.gz -- $(BUILD)/demo/demo
	$(BUILD)/bin/prof-finalize $(BUILD)/demo/result.tar.gz
	$(BUILD)/bin/prof-report $(BUILD)/demo/result.tar.gz -R summary

include .packaging/release.mk

# ---- aarch64

ARM64_ROOT := $(abspath $(BUILD))/aarch64/root
FETCH_ARM64 := tests/guest/fetch.sh $(dir $(ARM64_ROOT)) $(ARM64_LIBRARIES) $(GUEST_PACKAGES)

$(ARM64_ROOT): | $(AFTER_DEPS)
	@$(FETCH_ARM64) || { echo "this machine's apt sources lack Debian's arm64 packages;" \
		'build on an aarch64 machine instead' >&2; exit 1; }

# The host's flags, such as a sanitizer's, are not for this build.
collect-aarch64: | $(ARM64_ROOT)
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/aarch64 CC=aarch64-linux-gnu-gcc \
		AR=aarch64-linux-gnu-ar CFLAGS=-O2 COLLECT_LINKAGE='-static -s' \
		CPPFLAGS='-isystem $(ARM64_ROOT)/usr/include' \
		LDFLAGS=-L$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu \
		LIBRARIES='$(filter $(addsuffix :%,$(ARM64_LIBRARIES)),$(LIBRARIES))' \
		$(BUILD)/aarch64/bin/prof-collect

# What the tests in the qemu guest need. Only `make deps` fetches, and without it they are skipped.
guest: | $(AFTER_DEPS)
	@[ -z '$(AFTER_DEPS)' ] || [ -d $(ARM64_ROOT) ] || $(FETCH_ARM64) || \
		echo 'no arm64 packages from apt here, so the tests in the aarch64 guest cannot run'
	@[ ! -d $(ARM64_ROOT) ] || $(MAKE) --no-print-directory collect-aarch64

# ---- Tests

define LINK_TEST
@mkdir -p $(@D)
@echo "  LD  $@"
@$(LINK) $^ -lcmocka $(FINALIZE_LIBS) $(LDLIBS) -o $@
endef

$(BUILD)/tests/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_HELPERS) $(ARCHIVES)
	$(LINK_TEST)

# See tests/fuzz/runtimes.c.
FUZZ_TOOLS := $(BUILD)/tests/replay $(BUILD)/tests/record
$(FUZZ_TOOLS) $(BUILD)/fuzz: LDLIBS += $(patsubst %,-Xlinker --wrap=target_%,read number string)

$(FUZZ_TOOLS): $(BUILD)/tests/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZ_OBJECTS) $(UNIT_HELPERS) \
		$(ARCHIVES)
	$(LINK_TEST)

# Installs conda-forge's package $(2), whose program is $(1), into $(BUILD)/$(1). Only `make deps`
# fetches, and without the program its tests are skipped.
from_conda_forge = [ -z '$(AFTER_DEPS)' ] || [ -x $(BUILD)/$(1)/bin/$(1) ] || \
	! command -v micromamba >/dev/null || \
	micromamba create -qy -p $(abspath $(BUILD))/$(1) --override-channels -c conda-forge $(2)

# A second Go, newer than Debian's.
current-go: | $(AFTER_DEPS)
	@$(call from_conda_forge,go,go-nocgo)

# After Go, since the two would share micromamba's cache.
duckdb: | current-go
	@$(call from_conda_forge,duckdb,duckdb-cli)

# Compilers that take too long to install and to run for every test run.
.PHONY: test-languages
test-languages: $(PROGRAMS) | $(AFTER_DEPS)
	@$(call from_conda_forge,zig,zig)
	@$(call from_conda_forge,ldc2,ldc)
	@$(call from_conda_forge,ocamlopt,ocaml)
	@$(call from_conda_forge,julia,julia)
	$(PYTEST)/languages.py $(PYTEST_FLAGS)

# Each version is a folder of RUNTIMES_DIR. A Python that ends in t is free-threaded.
RUNTIMES_DIR ?= $(BUILD)/runtimes
RUNTIMES ?= $(addprefix python-3.,9 10 11 12 13 13t 14 14t 15) $(addprefix openjdk-,11 17 21 25) \
	$(addprefix nodejs-,20 22 24 25 26)
RUNTIME_TESTS := $(wildcard $(patsubst %,tests/system/test_%*.py,python hotspot v8))
.PHONY: runtimes test-runtimes

runtimes: | $(AFTER_DEPS)
	@[ -z '$(AFTER_DEPS)' ] || for each in $(RUNTIMES); do \
		package=$${each%-*}=$${each#*-}; \
		case $$each in *t) package="$${package%t}[build=*t]";; esac; \
		[ -d $(RUNTIMES_DIR)/$$each/bin ] || micromamba create -qy --override-channels \
			-p $(abspath $(RUNTIMES_DIR))/$$each -c conda-forge "$$package" || exit 1; \
	done

test-runtimes: $(PROGRAMS) runtimes
	PROF_RUNTIMES=$(abspath $(RUNTIMES_DIR)) $(PYTEST:tests/system=$(RUNTIME_TESTS)) $(PYTEST_FLAGS)

test: test-unit test-system

test-unit: $(UNIT_TESTS)
	@failed=0; for test in $^; do $$test || failed=1; done; exit $$failed

# The tests of one file share their inputs, so each file stays with one worker.
TEST_JOBS ?= $(shell nproc)
PYTEST = PROF_BUILD=$(abspath $(BUILD)) $(PYTHON) -B -m pytest -p no:cacheprovider -q -rsfE \
	-n $(TEST_JOBS) --dist loadfile tests/system

test-system: $(PROGRAMS) guest current-go duckdb | \
		$(call goal,test-unit) $(if $(call goal,test),test-unit)
	$(PYTEST) -m 'not slow' $(PYTEST_FLAGS)

test-slow: $(PROGRAMS) guest current-go duckdb
	$(PYTEST) -m slow $(PYTEST_FLAGS)

$(BUILD)/amd64/root: | $(AFTER_DEPS)
	@ARCHITECTURE=amd64 tests/guest/fetch.sh $(@D) $(AMD64_PACKAGES)

guest-amd64: $(PROGRAMS) | $(BUILD)/amd64/root

GUEST_CPUS ?= 1
IN_GUEST = PROF_BUILD=$(abspath $(BUILD)) $(PYTHON) -B tests/guest/run.py --cpus $(GUEST_CPUS) \
	$(if $(filter 1,$(GUEST_CPUS)),--icount 0)
test-guest: TEST_JOBS = 0
test-guest: guest-amd64
	$(IN_GUEST) env $(PYTEST) -m 'live and not slow' $(PYTEST_FLAGS)
	$(IN_GUEST) --user env $(PYTEST) -m 'live and not slow' $(PYTEST_FLAGS)

test-filesystems: guest-amd64
	PYTHONPATH=tests/system $(PYTEST:tests/system=tests/guest) $(PYTEST_FLAGS)

# ---- Sanitizers

# As shared libraries, gcc's two would not both write their reports where they are told to.
ONE_RUNTIME := -static-libasan -static-libubsan
sanitized = $(MAKE) --no-print-directory BUILD=$(BUILD)/$(1) CFLAGS='-O1 -g1 $(2)' \
	COLLECT_LINKAGE= LDFLAGS='$(if $(findstring clang,$(CC)),,$(ONE_RUNTIME))'

build-address: | $(AFTER_DEPS)
	@+$(call sanitized,address,$(ADDRESS_FLAGS)) all

build-thread: | $(AFTER_DEPS)
	@+$(call sanitized,thread,-fsanitize=thread) all

test-address: build-address current-go duckdb
	@+$(call sanitized,address,$(ADDRESS_FLAGS)) test-unit
	PROF_SANITIZER=address $(PYTEST) -m 'not plain and not slow' $(PYTEST_FLAGS)

test-thread: build-thread
	PROF_SANITIZER=thread $(PYTEST) -m 'threaded and not plain and not slow' $(PYTEST_FLAGS)

# ---- Fuzzing

FUZZ_TARGETS ?= trace profile manifest perf go jit jitdump cfi code filters elf lines python hotspot v8
FUZZ_SECONDS ?= 300

$(BUILD)/fuzz: $(BUILD)/obj/tests/fuzz/entry.o $(FUZZ_OBJECTS) $(UNIT_HELPERS) $(ARCHIVES)
	@echo "  LD  $@"
	@$(LINK) -fsanitize=fuzzer $^ -lcmocka $(FINALIZE_LIBS) $(LDLIBS) -o $@

# A replay makes millions of comparisons, whose tracing would take most of its time.
$(call objects,collect/runtimes tests/fuzz/recording.c tests/fuzz/runtimes.c): \
	OBJECT_FLAGS = $(if $(findstring fuzzer,$(CFLAGS)),-fno-sanitize-coverage=trace-cmp)

fuzzer: | $(AFTER_DEPS)
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzzing CC=clang \
		CFLAGS='-O1 -g $(ADDRESS_FLAGS) -fsanitize=fuzzer-no-link' $(BUILD)/fuzzing/fuzz

$(BUILD)/fuzzing/seeds: tests/fuzz/seeds.py | $(PROGRAMS)
	@rm -rf $@ $@.part
	@PATH=$(abspath $(BUILD))/bin:$$PATH $(PYTHON) -B $< $@.part
	@mv $@.part $@

# Records Debian's runtimes, and those in PROF_RUNTIMES, for the replay and the readers' fuzzers.
FUZZ_RECORDINGS ?= tests/fuzz/recordings
.PHONY: recordings
recordings: $(BUILD)/tests/record
	@mkdir -p $(FUZZ_RECORDINGS)
	$(PYTHON) -B tests/fuzz/record.py $< $(FUZZ_RECORDINGS)

fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS))

fuzz-%: fuzzer $(BUILD)/fuzzing/seeds
	@tests/fuzz/run.sh $(BUILD)/fuzzing $* $(FUZZ_SECONDS)

# ---- Benchmarks

peers: | $(AFTER_DEPS)
	@$(call from_conda_forge,samply,samply)
	@$(call from_conda_forge,py-spy,py-spy)

# ROWS picks some by name.
bench: $(PROGRAMS) peers
	@PATH=$(abspath $(BUILD))/bin:$(abspath $(BUILD))/samply/bin:$(abspath $(BUILD))/py-spy/bin:$$PATH \
		$(PYTHON) -B tests/bench/bench.py $(ROWS)

# ---- Lint

FORMATTED := $(shell find $(PARTS) tests -name '*.[ch]' -o -name '*.cpp' 2>/dev/null)

lint: lint-format lint-compile lint-tidy lint-scripts lint-page

lint-format: | $(AFTER_DEPS)
	@clang-format --dry-run --Werror $(FORMATTED)

# A build that has -Werror already need not be repeated.
STRICT_BUILD := $(if $(filter -Werror,$(CFLAGS)),,BUILD=$(BUILD)/strict CFLAGS='-O2 -Werror')
lint-compile: | $(AFTER_DEPS)
	@$(MAKE) --no-print-directory $(STRICT_BUILD) all

lint-tidy: $(patsubst %.c,$(BUILD)/tidy/%.ok,$(call sources,$(PARTS) tests))

# The object stands in for the headers that the source includes.
$(BUILD)/tidy/%.ok: %.c .clang-tidy $$(wildcard $(BUILD)/obj/$$*.o) | check-packages
	@mkdir -p $(@D)
	@echo "  TIDY $<"
	@clang-tidy --quiet $< -- $(LANGUAGE) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@

lint-scripts: | $(AFTER_DEPS)
	shellcheck .ci/run $(shell find .packaging tests -name '*.sh' -o -name '*.bash')
	flake8 tests

# A node that is not Debian's does not look where Debian's eslint has its modules.
lint-page: | $(AFTER_DEPS)
	NODE_PATH=/usr/share/nodejs eslint --format unix report/page
	tsc --project report/page

reformat: | $(AFTER_DEPS)
	@clang-format -i $(FORMATTED)

clean:
	rm -rf $(BUILD)
