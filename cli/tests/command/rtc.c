// Compiles a kernel with the options that it is given, and writes the file `code`.
#include <stdio.h>
#include <stdlib.h>

int hiprtcCreateProgram(void **, const char *, const char *, int, const char **, const char **);
int hiprtcCompileProgram(void *, int, char **);
int hiprtcGetCodeSize(void *, size_t *);
int hiprtcGetCode(void *, char *);

int main(int argc, char **argv) {
  void *program;
  size_t size;
  char *code;
  return hiprtcCreateProgram(&program, "__global__ void nothing() {}", NULL, 0, NULL, NULL) ||
         hiprtcCompileProgram(program, argc - 1, argv + 1) || hiprtcGetCodeSize(program, &size) ||
         hiprtcGetCode(program, code = malloc(size)) || fwrite(code, 1, size, fopen("code", "w")) != size;
}
