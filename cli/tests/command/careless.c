// Calls each named function of a library with nothing but zeroes, in a process of its own, and prints its name and status.
#include <assert.h>
#include <dlfcn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char** argv) {
  void* library = dlopen(argv[1], RTLD_NOW);
  assert(library);
  const long z = 0;
  for (int name = 2, ending; name < argc; name++) {
    if (fork() == 0) {
      int status = ((int (*)())dlsym(library, argv[name]))(z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z);
      return printf("%s %d\n", argv[name], status) < 0;
    }
    assert(wait(&ending) > 0);
    if (ending != 0) return fprintf(stderr, "%s crashed\n", argv[name]), 1;
  }
}
