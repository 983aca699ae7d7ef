#!/usr/bin/env bash
# Runs the launcher's tests on a copy of the checkout whose launcher is built with a sanitizer.
# Usage: tools/sanitize.sh PYTHON address|thread
set -euo pipefail
cd "$(dirname "$0")/.."
python=$(realpath --no-symlinks "$1")
case $2 in
  address) sanitizers=address,undefined runtime=libasan.so ;;
  thread) sanitizers=thread runtime=libtsan.so ;;
esac

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -r eltc targets tests pyproject.toml "$copy"
"$python" hatch_build.py --sanitize "$sanitizers" --into "$copy/eltc/runtime/launcher"
export ELTC_TEST_CACHE_DIR=${ELTC_TEST_CACHE_DIR:-$PWD/.eltc_cache} ELTC_TEST_NO_SKIPS=1
cd "$copy"

# Python's own allocator would hide the launcher's blocks, and Python leaks by design. IREE's runtime and compiler are
# not instrumented, so their tests are left out, and child processes do not inherit the sanitizer.
PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 TSAN_OPTIONS=halt_on_error=1:die_after_fork=0 \
  LD_PRELOAD=$(${CC:-cc} -print-file-name=$runtime) \
  "$python" -c 'import os, sys, pytest; del os.environ["LD_PRELOAD"]; sys.exit(pytest.main())' \
  -q --capture=sys tests/runtime/test_launcher.py tests/runtime/test_threads.py tests/runtime/test_families.py \
  -k 'not iree and not workers_start and not recycled'
