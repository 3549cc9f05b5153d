// Calls each named function of a library, in a process of its own, and prints its name and status. Every argument is
// the same: zero, or else a number that is the address of some zeroes, a handle of nothing, and too large for anything else.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  assert(library);
  const long z = strcmp(argv[2], "zero") ? 0x2007fff0000 : 0;
  assert(!z || mmap((void*)z, 1 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == (void*)z);
  for (int name = 3, ending; name < argc; name++) {
    if (fork() == 0) {
      int status = ((int (*)())dlsym(library, argv[name]))(z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z);
      return printf("%s %d\n", argv[name], status) < 0;
    }
    assert(wait(&ending) > 0);
    if (ending != 0) printf("%s crashed\n", argv[name]), fflush(stdout);
  }
}
