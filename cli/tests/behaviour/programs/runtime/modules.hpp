// The bundle that hipcc made of module.hip.
static std::string module_image() {
  std::ifstream file(std::getenv("MODULE"), std::ios::binary);
  return std::string(std::istreambuf_iterator<char>(file), {});
}

// Calls `change` with the offset of each code object in a bundle.
template <class F>
static void for_each_code_object(const std::string& image, F change) {
  for (size_t at = 0; (at = image.find("\177ELF", at)) != image.npos; at++) change(at);
}

CASE(module_launches) {
  hipModule_t module;
  hipFunction_t affine;
  OK(hipModuleLoad(&module, std::getenv("MODULE")));
  OK(hipModuleGetFunction(&affine, module, "affine"));
  CHECK(hipKernelNameRef(affine) == std::string("affine"));
  Buffer<int> out(12);
  struct {
    char scale;
    int* out;
    long long offset;
  } packed = {2, out.data, 5};
  size_t size = sizeof packed;
  void* separate[] = {&packed.scale, &packed.out, &packed.offset};
  void* extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size, HIP_LAUNCH_PARAM_END};
  auto wanted = [&] { return tabulate(12, [&](int i) { return i * packed.scale + 105; }); };

  OK(hipModuleLaunchKernel(affine, 3, 1, 1, 4, 1, 1, 0, 0, separate, nullptr));
  SAME(out.read(), wanted());
  packed.scale = 3;
  OK(hipModuleLaunchKernel(affine, 3, 1, 1, 4, 1, 1, 0, 0, nullptr, extra));
  SAME(out.read(), wanted());
  packed.scale = 4;
  OK(hipExtModuleLaunchKernel(affine, 12, 1, 1, 4, 1, 1, 0, 0, separate, nullptr));
  SAME(out.read(), wanted());
  packed.scale = 5;
  OK(hipExtModuleLaunchKernel(affine, 12, 1, 1, 64, 2, 1, 0, 0, separate, nullptr));
  SAME(out.read(), wanted());

  GIVES(hipErrorInvalidValue, hipModuleLaunchKernel(affine, 1, 1, 1, 1, 1, 1, 0, 0, separate, extra));
  GIVES(hipErrorNotFound, hipModuleGetFunction(&affine, module, "absent"));
  OK(hipModuleUnload(module));
  DIFFERS(GIVES(hipErrorInvalidHandle, hipModuleLaunchKernel(affine, 1, 1, 1, 1, 1, 1, 0, 0, separate, nullptr)));
  GIVES(hipErrorNotFound, hipModuleUnload(module));
  GIVES(hipErrorInvalidHandle, hipModuleUnload(nullptr));
  GIVES(hipErrorFileNotFound, hipModuleLoad(&module, "/no such file"));
}

//! not amd: it takes minutes over the virtual GPU
CASE(ten_thousand_modules_at_one_address_keep_their_own_globals) {
  std::string image = module_image();
  std::vector<size_t> markers;
  for (size_t at = 0; (at = image.find("mark", at)) != image.npos; at++)
    if (image.compare(at, 8, "marked!!") == 0) markers.push_back(at);
  CHECK(!markers.empty());
  hipModule_t earlier = nullptr;
  for (long load = 0, value; load < 10000; load++) {
    hipModule_t module;
    void* marker;
    size_t size;
    for (size_t at : markers) std::memcpy(&image[at], &load, sizeof load);
    OK(hipModuleLoadData(&module, image.data()));
    OK(hipModuleGetGlobal(&marker, &size, module, "marker"));
    OK(hipMemcpyDtoH(&value, marker, size));
    CHECK(size == sizeof value && value == load);
    OK(hipMemset(marker, 0xff, size));
    if (earlier) OK(hipModuleUnload(earlier));
    earlier = module;
  }
}

//! not amd: it uses what took their place
CASE(stale_handles_of_every_kind_are_errors) {
  hipModule_t module;
  hipFunction_t function;
  hipGraph_t graph;
  hipGraphNode_t node;
  hipGraphExec_t executable;
  hipGraphNodeType type;
  int registers;
  hipMemPool_t pool;
  hipStream_t stream;
  hipEvent_t event;
  hipMemPoolProps where = {hipMemAllocationTypePinned, hipMemHandleTypeNone, {hipMemLocationTypeDevice, 0}};
  auto make_all = [&] {
    OK(hipModuleLoad(&module, std::getenv("MODULE")));
    OK(hipModuleGetFunction(&function, module, "affine"));
    OK(hipGraphCreate(&graph, 0));
    OK(hipGraphAddEmptyNode(&node, graph, nullptr, 0));
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipMemPoolCreate(&pool, &where));
    stream = new_stream(), event = new_event();
  };
  make_all();
  auto use_all = [=]() mutable {
    return std::vector<hipError_t>{hipFuncGetAttribute(&registers, HIP_FUNC_ATTRIBUTE_NUM_REGS, function), hipModuleUnload(module), hipGraphNodeGetType(node, &type),
                                   hipGraphDestroy(graph), hipGraphLaunch(executable, 0), hipGraphExecDestroy(executable), hipMemPoolDestroy(pool),
                                   hipStreamQuery(stream), hipStreamDestroy(stream), hipEventQuery(event), hipEventDestroy(event)};
  };
  for (hipError_t status : use_all()) OK(status);
  make_all();
  for (hipError_t status : use_all()) CHECK(status != hipSuccess);
}

//! stderr: truncated
//! not amd: it gives hipErrorInvalidKernelFile
CASE(a_truncated_file_is_an_error) {
  FILE* file = std::tmpfile();
  std::fwrite(module_image().data(), 1, 5000, file);
  std::fflush(file);
  hipModule_t module;
  GIVES(hipErrorInvalidImage, hipModuleLoad(&module, ("/proc/self/fd/" + std::to_string(fileno(file))).c_str()));
}

//! stderr: truncated
//! not amd: it crashes
CASE(a_truncated_image_is_not_read_past_its_mapping) {
  char* pages = (char*)mmap(nullptr, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(mprotect(pages, 8192, PROT_READ | PROT_WRITE) == 0);
  void* image = std::memcpy(pages + 8192 - 5000, module_image().data(), 5000);
  hipModule_t module;
  GIVES(hipErrorInvalidImage, hipModuleLoadData(&module, image));
}

//! stderr: anyhip:
//! not amd: it crashes
CASE(a_corrupt_image_is_an_error) {
  hipModule_t module;
  GIVES(hipErrorInvalidImage, hipModuleLoadData(&module, std::string(100, 'x').data()));
  GIVES(hipErrorInvalidValue, hipModuleLoadData(&module, nullptr));
  std::string image = module_image();
  for_each_code_object(image, [&](size_t at) { std::memset(&image[at + 32], 0x7f, 16); });
  GIVES(hipErrorInvalidImage, hipModuleLoadData(&module, image.data()));
}

//! not amd: it crashes
CASE(no_damaged_byte_crashes_the_loader) {
  CHECK(std::freopen("/dev/null", "w", stderr));
  const std::string intact = module_image();
  int refused = 0;
  for (unsigned round = 0; round < 600; round++) {
    std::string image = intact;
    for_each_code_object(intact, [&](size_t at) {
      // The tables are at the two ends of a code object, and that of its sections comes last.
      Elf64_Ehdr header;
      std::memcpy(&header, &intact[at], sizeof header);
      size_t size = header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr), distance = noise(round) % 2048;
      image[at + (round % 2 ? distance : size - 1 - distance)] ^= 1 + noise(~round) % 255;
    });
    hipModule_t module;
    hipError_t status = hipModuleLoadData(&module, image.data());
    CHECK(status != hipErrorUnknown);
    if (status == hipSuccess) OK(hipModuleUnload(module));
    refused += status != hipSuccess;
  }
  CHECK(refused > 0);
}
