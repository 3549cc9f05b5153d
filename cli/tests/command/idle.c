// Says whether the runtime has started after loading a library, and after one call with a zero.
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>

// A started runtime has reserved far more addresses than the libraries take.
static const char* state(void) {
  long pages, threads = 0;
  char line[256];
  FILE* status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status)) sscanf(line, "Threads: %ld", &threads);
  assert(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
  return threads == 1 && pages < 1 << 15 ? "idle" : "started";
}

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  assert(library);
  printf("%s ", state());
  assert(((int (*)(long))dlsym(library, argv[2]))(0) == 0);
  printf("%s", state());
}
