/* The driver's interface, which cuda-bindings and seqport's kernels call.

   DOUBLE_DRIVER=12040 and DOUBLE_CARD=70 make the driver and the card old. double_spoil() makes so
   many captures fail. double_emulate() gives a function that runs seqport's own kernels. */

int cuGetProcAddress_v2(const char* name, void** function) {
  void* self = dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD);
  char second_version[200];
  snprintf(second_version, sizeof second_version, "%s_v2", name);
  if (!(*function = dlsym(self, second_version))) *function = dlsym(self, name);
  return 0;
}

/* NVRTC asks for the driver's cache, and does without it. */
int cuGetExportTable(void** table) {
  *table = NULL;
  return cudaErrorNotSupported;
}

int cuInit(unsigned flags) { return 0; }
int cuDeviceGetCount(int* count) { return cudaGetDeviceCount(count); }
int cuDriverGetVersion(int* version) {
  *version = setting("DOUBLE_DRIVER", 13000);
  return 0;
}

int cuDeviceGet(int* handle, int index) {
  *handle = index;
  return 0;
}

int cuDeviceGetName(char* name, int room, int device) {
  snprintf(name, room, "CUDA double");
  return 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  const int card = setting("DOUBLE_CARD", 90);
  *value = attribute == cudaDevAttrComputeCapabilityMajor ? card / 10 : card % 10;
  return 0;
}

/* A context is its device's number, plus one. */
int cuDevicePrimaryCtxRetain(size_t* context, int device) {
  *context = device + 1;
  return 0;
}

int cuCtxSetCurrent(size_t context) { return context ? cudaSetDevice(context - 1) : 0; }
int cuCtxGetDevice(int* device) { return cudaGetDevice(device); }
int cuStreamCreate(void** stream) { return cudaStreamCreate(stream); }
int cuStreamSynchronize(void* stream) { return cudaStreamSynchronize(stream); }
int cuMemAlloc(void** address, size_t size) { return cudaMalloc(address, size); }
int cuMemFree(void* address) { return cudaFree(address); }
int cuMemsetD8Async(void* to, unsigned char value, size_t size) {
  return cudaMemsetAsync(to, value, size);
}

int cuMemcpyHtoDAsync(void* to, void* from, size_t size, void* stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyHostToDevice, stream);
}

int cuMemcpyDtoHAsync(void* to, void* from, size_t size, void* stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToHost, stream);
}

int cuMemcpyDtoDAsync_v2(void* to, void* from, size_t size, void* stream) {
  return cudaMemcpyAsync(to, from, size, cudaMemcpyDeviceToDevice, stream);
}

static _Atomic int captures_to_spoil, graphs;
void double_spoil(int count) { captures_to_spoil = count; }
int double_graphs() { return graphs; }

int cuStreamBeginCapture(void* stream, int mode) {
  record("BeginCapture mode=%d", mode);
  captures[current_device]++, capturing = 1, captured_host_copies = 0;
  return 0;
}

/* A graph has one node: a call of the host if it copied to or from there, and else a kernel. */
int cuStreamEndCapture(void* stream, size_t* graph) {
  captures[current_device]--, capturing = 0;
  record("EndCapture");
  *graph = 1 + (captured_host_copies ? cudaGraphNodeTypeHost : cudaGraphNodeTypeKernel);
  if (captures_to_spoil == 0) return 0;
  captures_to_spoil--;
  return cudaErrorStreamCaptureInvalidated;
}

int cuGraphGetNodes(size_t graph, size_t* nodes, size_t* count) {
  if (nodes) *nodes = graph;
  *count = 1;
  return 0;
}

int cuGraphNodeGetType(size_t node, int* type) {
  *type = node - 1;
  return 0;
}

int cuGraphInstantiateWithFlags(size_t* executable, size_t graph) {
  graphs++;
  *executable = graph;
  return 0;
}

int cuGraphDestroy(size_t graph) { return 0; }
int cuGraphExecDestroy(size_t executable) {
  forbid_in_capture("cuGraphExecDestroy");
  graphs--;
  return 0;
}

int cuGraphLaunch(size_t executable, void* stream) {
  record("cudaGraphLaunch");
  return 0;
}

/* A kernel's handle is its name. */
int cuLibraryLoadData(void** library, const char* code) {
  *library = "library";
  return memcmp(code, "\177ELF", 4) ? cudaErrorInvalidKernelImage : 0;
}

int cuLibraryGetKernel(const char** kernel, void* library, const char* name) {
  *kernel = name;
  return 0;
}

void double_emulate(void* function) { emulate = function; }

int cuLaunchKernelEx(const dim3 config[2], const char* name, void** arguments) {
  const dim3 grid = config[0], block = config[1];
  launch(name, grid, block);
  if (emulate) emulate(name, grid.x, block.x, arguments[0]);
  return 0;
}
