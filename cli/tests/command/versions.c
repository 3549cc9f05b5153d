// What differs among the sonames, found by name so that no HIP headers are needed. Prints the devices' count.
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void* library;

#define CALL(name, ...) ((int (*)())dlsym(library, #name))(__VA_ARGS__)

enum { INVALID_VALUE = 1, NO_DEVICE = 100, INVALID_DEVICE = 101 };

int main(int argc, char** argv) {
  int major = atoi(strrchr(argv[1], '.') + 1), version, count, outcome;
  assert(library = dlopen(argv[1], RTLD_NOW));
  int status = CALL(hipGetDeviceCount, &count);
  printf("%d", count);
  assert(status == (count ? 0 : NO_DEVICE));
  if (!count) return 0;

  assert(CALL(hipSetDevice, count) == INVALID_DEVICE);
  assert(CALL(hipRuntimeGetVersion, &version) == 0 && version / 10000000 == major);
  if (major >= 6) assert(CALL(hipExtGetLastError) == 0);
  assert(CALL(hipGetLastError) == (major >= 7 ? INVALID_DEVICE : 0));
  assert(CALL(hipGetLastError) == 0);

  char attributes[64];
  assert(CALL(hipPointerGetAttributes, attributes, NULL) == (major >= 7 ? 0 : INVALID_VALUE));
  assert(!dlsym(library, "hiprtcVersion") == (major >= 7));
  if (major < 6) return 0;

  void* found;
  assert(CALL(hipGetProcAddress, "hipGetDeviceProperties", &found, 600, 0ul, NULL) == 0);
  assert(found == dlsym(library, "hipGetDevicePropertiesR0600"));
  assert(CALL(hipGetProcAddress, "hipGetDeviceProperties", &found, 507, 0ul, NULL) == 0);
  assert(found == dlsym(library, "hipGetDeviceProperties"));
  assert(CALL(hipGetProcAddress, "hipMemcpy", &found, 600, 2ul, &outcome) == 0 && outcome == 0);
  assert(found == dlsym(library, "hipMemcpy_spt"));
  assert(CALL(hipGetProcAddress, "malloc", &found, 600, 0ul, &outcome) == INVALID_VALUE && outcome == 1 && !found);
  if (major < 7) return 0;

  unsigned short* rows;
  assert(CALL(hipHostMalloc, &rows, 16ul, 0) == 0);
  memset(rows, 0, 16);
  assert(CALL(hipMemsetD2D16, rows, 8ul, 7, 3ul, 2ul) == 0);
  assert(!memcmp(rows, (unsigned short[]){7, 7, 7, 0, 7, 7, 7, 0}, 16));
}
