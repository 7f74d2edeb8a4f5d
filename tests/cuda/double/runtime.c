/* The runtime's and cuBLAS's interfaces, which ONNX Runtime calls.

   double_limit() makes larger allocations fail, as DOUBLE_LIMIT does from the start. double_held()
   and double_peak() count the device's bytes. */

static void (*emulate)(const char* kernel, unsigned blocks, unsigned threads, void* arguments);

static struct {
  const void* f;
  const char* s;
} kernels[200000];
static int kernel_count;
static const char* kernel_name(const void* f) {
  for (int i = 0; i < kernel_count; i++)
    if (kernels[i].f == f) return kernels[i].s;
  return "?";
}

void** __cudaRegisterFatBinary(void* p) { return calloc(1, 8); }
void __cudaRegisterFunction(void** h, const void* f, char* d, const char* s) {
  kernels[kernel_count].f = f;
  kernels[kernel_count++].s = s;
}

int __cudaGetKernel(const void** k, const void* f) {
  *k = f;
  return 0;
}

static size_t smem;
static struct {
  const void* f;
  int v;
} smem_limits[4096];
static int smem_limit_count;
static __thread dim3 next_grid, next_block;
int __cudaPushCallConfiguration(dim3 g, dim3 b, size_t s, void* st) {
  smem = s, next_grid = g, next_block = b;
  return 0;
}

/* A count that overflowed 32 bits leaves no blocks, or a negative number of them. */
static void launch(const char* name, dim3 g, dim3 b) {
  const double threads = (double)g.x * g.y * g.z * b.x * b.y * b.z;
  record("kernel threads=%.0f %s", threads, name);
  if (threads == 0 || threads >= 1u << 31 || g.y > 65535 || g.z > 65535 || b.x * b.y * b.z > 1024)
    fault("an overflowing launch", name);
}

static int product(const char* name, int m, int n, int k) {
  record("%s %d x %d x %d", name, m, n, k);
  if ((double)m * n >= 1u << 31 || (double)n * k >= 1u << 31) fault("an overflowing launch", name);
  return 0;
}

/* Under emulation it computes, for the one kind of call that seqport's kernels make. */
int cublasGemmEx(void* h, int ta, int tb, int m, int n, int k, const float* alpha, const _Float16* a,
                 int a_type, int lda, const _Float16* b, int b_type, int ldb, const float* beta,
                 _Float16* c, int c_type, int ldc) {
  for (int i = 0; emulate && i < m * n; i++) {
    float sum = 0;
    for (int j = 0; j < k; j++) sum += (float)a[j * lda + i % m] * b[i / m * ldb + j];
    c[i / m * ldc + i % m] = *alpha * sum;
  }
  return product("cublasGemmEx", m, n, k);
}

int cublasSgemm_v2(void* h, int a, int b, int m, int n, int k) {
  return product("cublasSgemm", m, n, k);
}

int cudaFuncSetAttribute(const void* f, int a, int v) {
  if (a == cudaFuncAttributeMaxDynamicSharedMemorySize && smem_limit_count < 4096) {
    smem_limits[smem_limit_count].f = f;
    smem_limits[smem_limit_count++].v = v;
  }
  return 0;
}

static void check_smem(const void* f) {
  size_t lim = 49152;
  for (int i = 0; i < smem_limit_count; i++)
    if (smem_limits[i].f == f) lim = smem_limits[i].v;
  if (smem > lim) fault("shared memory without opting in", kernel_name(f));
  smem = 0;
}

int __cudaLaunchKernel(const void* f) {
  check_smem(f);
  launch(kernel_name(f), next_grid, next_block);
  return 0;
}

int cudaLaunchKernel(const void* f, dim3 g, dim3 b) {
  launch(kernel_name(f), g, b);
  return 0;
}

int cudaLaunchKernelExC(const cudaLaunchConfig_t* c, const void* f) {
  launch(kernel_name(f), c->gridDim, c->blockDim);
  return 0;
}

int cudaGetDeviceCount(int* c) {
  *c = DEVICES;
  return 0;
}

int cudaSetDevice(int d) {
  current_device = d;
  return setting("DOUBLE_DRIVER", 13000) < 13000 ? cudaErrorInsufficientDriver : 0;
}

int cudaGetDevice(int* d) {
  *d = current_device;
  return 0;
}

int cudaDriverGetVersion(int* v) {
  *v = 13000;
  return 0;
}

int cudaRuntimeGetVersion(int* v) {
  *v = 13000;
  return 0;
}

int cudaGetDeviceProperties(struct cudaDeviceProp* p, int d) {
  memset(p, 0, sizeof *p);
  strcpy(p->name, "CUDA double");
  p->major = 9;
  p->multiProcessorCount = 132;
  p->warpSize = 32;
  p->maxThreadsPerBlock = 1024;
  p->maxThreadsPerMultiProcessor = 2048;
  p->totalGlobalMem = 80ull << 30;
  p->sharedMemPerBlock = 49152;
  p->sharedMemPerBlockOptin = 232448;
  p->sharedMemPerMultiprocessor = 233472;
  p->regsPerBlock = p->regsPerMultiprocessor = 65536;
  p->maxGridSize[0] = 2147483647;
  p->maxGridSize[1] = p->maxGridSize[2] = 65535;
  p->maxThreadsDim[0] = p->maxThreadsDim[1] = 1024;
  p->maxThreadsDim[2] = 64;
  return 0;
}

int cudaDeviceGetAttribute(int* v, enum cudaDeviceAttr a, int d) {
  switch (a) {
    case cudaDevAttrComputeCapabilityMajor: *v = 9; break;
    case cudaDevAttrComputeCapabilityMinor: *v = 0; break;
    case cudaDevAttrMultiProcessorCount: *v = 132; break;
    case cudaDevAttrMaxThreadsPerBlock: *v = 1024; break;
    case cudaDevAttrWarpSize: *v = 32; break;
    case cudaDevAttrMaxSharedMemoryPerBlock: *v = 49152; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: *v = 232448; break;
    case cudaDevAttrMaxGridDimX: *v = 2147483647; break;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: *v = 65535; break;
    default: *v = 1;
  }
  return 0;
}

int cudaFuncGetAttributes(struct cudaFuncAttributes* a, void* f) {
  memset(a, 0, sizeof *a);
  a->ptxVersion = a->binaryVersion = 90;
  a->maxThreadsPerBlock = 1024;
  return 0;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* b) {
  *b = 2;
  return 0;
}

int cudaMemGetInfo(size_t* f, size_t* t) {
  *f = *t = 80ull << 30;
  return 0;
}

static int allocate(void** p, size_t s) {
  *p = (void*)(((size_t)calloc(1, s + 512) + 255) & ~(size_t)255);
  return 0;
}

enum { HEADER = 256 }; /* before each block, with its size */
static _Atomic size_t held, peak;
size_t double_held() { return held; }
size_t double_peak() { return peak; }
static size_t largest_allocation = -1;
void double_limit(size_t s) { largest_allocation = s; }
int cudaMalloc(void** p, size_t s) {
  record("cudaMalloc %zu device=%d", s, current_device);
  forbid_in_capture("cudaMalloc");
  if (s > largest_allocation || s > (size_t)setting("DOUBLE_LIMIT", -1)) return cudaErrorMemoryAllocation;
  /* Pages that nothing touches cost nothing, so the device may be larger than the host. */
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char* base = mmap(NULL, s + HEADER, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (base == MAP_FAILED) return cudaErrorMemoryAllocation;
  *(size_t*)base = s;
  *p = base + HEADER;
  if ((held += s) > peak) peak = held;
  return 0;
}

int cudaFree(char* p) {
  if (!p) return 0;
  record("cudaFree");
  forbid_in_capture("cudaFree");
  const size_t size = *(size_t*)(p - HEADER);
  held -= size;
  munmap(p - HEADER, size + HEADER);
  return 0;
}

int cudaMallocHost(void** p, size_t s) {
  record("cudaMallocHost %zu", s);
  forbid_in_capture("cudaMallocHost");
  return allocate(p, s);
}

int cudaHostAlloc(void** p, size_t s) { return cudaMallocHost(p, s); }
static const char* directions[] = {"H2H", "H2D", "D2H", "D2D", "default"};
static __thread int captured_host_copies;
static int copy(void* d, const void* s, size_t c, int k) {
  if (k != cudaMemcpyDeviceToDevice) forbid_in_capture("a host copy"), captured_host_copies++;
  if (!emulate && k == cudaMemcpyDeviceToHost) /* no kernel has written a result */
    memset(d, 0, c);
  else if (emulate || k != cudaMemcpyDeviceToDevice)
    memmove(d, s, c);
  return 0;
}

int cudaMemcpy(void* d, const void* s, size_t c, int k) {
  record("cudaMemcpy %s %zu", directions[k], c);
  return copy(d, s, c, k);
}

int cudaMemcpyAsync(void* d, const void* s, size_t c, int k, void* st) {
  record("cudaMemcpyAsync %s %zu", directions[k], c);
  return copy(d, s, c, k);
}

int cudaMemset(void* d, int v, size_t c) {
  record("cudaMemset %zu", c);
  memset(d, v, c);
  return 0;
}

int cudaMemsetAsync(void* d, int v, size_t c) {
  record("cudaMemsetAsync %zu", c); /* the device's work, like a kernel's */
  return 0;
}

int cudaStreamSynchronize(void* s) {
  record("cudaStreamSynchronize %s", s ? "ep" : "default");
  return 0;
}

int cudaStreamIsCapturing(void* s, int* c) {
  *c = capturing;
  return 0;
}

int cublasSetMathMode(void* h, int m) {
  *(int*)h = m;
  record("cublasSetMathMode %d", m);
  return 0;
}

int cublasGetMathMode(void* h, int* m) {
  *m = *(int*)h;
  return 0;
}

const char* cudaGetErrorString() { return "out of memory"; } /* the only error made here */
const char* cudaGetErrorName() { return "cudaErrorMemoryAllocation"; }
int cudaStreamCreate(void** p) { return allocate(p, 8); }
int cudaStreamCreateWithFlags(void** p) { return allocate(p, 8); }
int cudaStreamCreateWithPriority(void** p) { return allocate(p, 8); }
int cudaEventCreate(void** p) { return allocate(p, 8); }
int cudaEventCreateWithFlags(void** p) { return allocate(p, 8); }
int cublasCreate_v2(void** p) { return allocate(p, 8); }
int cublasLtCreate(void** p) { return allocate(p, 8); }
