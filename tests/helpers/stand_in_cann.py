"""A folder laid out as CANN is, whose compilers and runtime only record how they are used.

The runtime logs each call to the file STAND_IN_LOG, and returns 507011 from the call that
STAND_IN_FAILS names. Its device memory is the host's. Where a launch is given two blocks that
`aclrtMalloc` made, it writes STAND_IN_FACTOR times the floats of the first into the second.
"""

import subprocess

RUNTIME = r"""
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

struct Setting { int key; uint32_t value[4]; };
struct Settings { Setting *first; size_t count; };
static std::map<uint64_t, size_t> blocks;

static int note(const char *name, const char *format = "", ...) {
  FILE *log = fopen(getenv("STAND_IN_LOG"), "a");
  va_list rest;
  va_start(rest, format);
  fprintf(log, "%s ", name), vfprintf(log, format, rest), fputc('\n', log), fclose(log);
  va_end(rest);
  const char *failing = getenv("STAND_IN_FAILS");
  return failing && !strcmp(failing, name) ? 507011 : 0;
}

static int run(const char *name, uint32_t count, void *stream, const void *block, size_t size) {
  std::string hex;
  std::vector<uint64_t> arrays;
  for (size_t at = 0; at < size; ++at) {
    char digits[3];
    snprintf(digits, 3, "%02x", ((const uint8_t *)block)[at]), hex += digits;
    if (at % 8 == 0 && at + 8 <= size && blocks.count(((const uint64_t *)block)[at / 8]))
      arrays.push_back(((const uint64_t *)block)[at / 8]);
  }
  for (size_t at = 0; arrays.size() == 2 && at < blocks[arrays[1]] / 4; ++at)
    ((float *)arrays[1])[at] = ((float *)arrays[0])[at] * atof(getenv("STAND_IN_FACTOR"));
  return note(name, "%u %lu %s", count, (unsigned long)stream, hex.c_str());
}

extern "C" {
const char *aclrtGetSocName() { return getenv("STAND_IN_CHIP"); }
const char *aclGetRecentErrMsg() { return "the stand-in was told to fail"; }
int aclInit(const char *) { return note(__func__); }
int aclrtSetDevice(int device) { return note(__func__, "%d", device); }
int aclrtCreateStream(uint64_t *stream) { return *stream = 77, note(__func__); }
int aclrtSynchronizeStream(void *) { return note(__func__); }
int aclrtCreateEvent(uint64_t *event) { return *event = 5, 0; }
int aclrtRecordEvent(void *, void *) { return 0; }
int aclrtEventElapsedTime(float *time, void *, void *) { return *time = 0.25f, 0; }
int aclrtMalloc(void **at, size_t size, int) {
  return blocks[(uint64_t)(*at = malloc(size))] = size, 0;
}
int aclrtMemcpy(void *to, size_t, const void *from, size_t size, int) {
  return !memcpy(to, from, size);
}
int aclrtGetHardwareSyncAddr(uint64_t *address) { return *address = 0xabcdef0000, note(__func__); }
int aclrtBinaryLoadFromData(const void *, size_t size, Settings *options, uint64_t *binary) {
  *binary = 0x100000001;
  return note(__func__, "%zu %d %x", size, options->first->key, options->first->value[0]);
}
int aclrtBinaryGetFunction(uint64_t binary, const char *symbol, uint64_t *function) {
  return *function = 0x200000002, binary != 0x100000001 ? 1 : note(__func__, "%s", symbol);
}
int aclrtLaunchKernelWithHostArgs(uint64_t function, uint32_t count, void *stream, Settings *,
                                  void *block, size_t size, void *, size_t) {
  return function != 0x200000002 ? 1 : run(__func__, count, stream, block, size);
}
void launch_any(uint32_t count, void *stream, const void *block) {
  run(__func__, count, stream, block, 24);
}
}
"""

HIVMC = """#!/bin/sh
[ "$1" = --version ] && exec echo "hivmc 0.2.0 (0 2000-01-01)"
input=$1
until [ "$1" = -o ]; do shift; done
exec cp "$input" "$2"
"""

# Its library has the host function that the source defines, which calls the stand-in runtime.
BISHENG = r"""#!/bin/sh
echo "bisheng $*" >> "$STAND_IN_LOG"
name=$(grep -o 'void launch_[A-Za-z0-9_]*' kernel.cpp)
echo "void launch_any(unsigned, void *, void *);
$name(unsigned n, void *s, void *a) { launch_any(n, s, a); }" |
  c++ -xc - -shared -fPIC -o kernel.so -L"$ASCEND_HOME_PATH/lib64" -lascendcl \
    -Wl,-rpath,"$ASCEND_HOME_PATH/lib64"
"""


def install(home):
    simulator = home / "tools" / "simulator" / "Ascend910B1" / "lib"
    for folder in (home / "bin", home / "lib64", home / "include" / "pto", simulator):
        folder.mkdir(parents=True)
    (home / "include" / "pto" / "pto-inst.hpp").touch()
    for name, text in (("hivmc", HIVMC), ("hivmc-a5", HIVMC), ("bisheng", BISHENG)):
        (home / "bin" / name).write_text(text)
        (home / "bin" / name).chmod(0o700)
    for path, text in (
        (home / "lib64" / "libascendcl.so", RUNTIME),
        (simulator / "libruntime_camodel.so", "int simulated;"),
    ):
        command = ["c++", "-xc++", "-", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path]
        subprocess.run(command, input=text, text=True, check=True)
