/* The test device and its driver. Records are filled by field name, and every other byte is junk,
 * so a wrong offset in the monitor shows. */
#include "device.h"

#include <dlfcn.h>
#include <elf.h>
#include <string.h>

#include "strict_cupti.h"

#if CUPTI_API_VERSION >= 130000
typedef CUpti_ActivityKernel10 kernel_record;
typedef CUpti_ActivityMemoryPool3 pool_record;
#else
typedef CUpti_ActivityKernel9 kernel_record;
typedef CUpti_ActivityMemoryPool2 pool_record;
#endif

struct place place = {.context = 1, .stream = 7, .call_step = 1};

static bool started;
static uint32_t correlation;
static const char *graph_kernel;
static int graph_kernels;

#define RECORD(type, its_kind)                  \
  type record;                                  \
  memset(&record, 0xab, sizeof record);         \
  record.kind = CUPTI_ACTIVITY_KIND_##its_kind; \
  record.deviceId = place.device;               \
  record.correlationId = correlation

#define ADD_WORK(duration, graph, flushes) \
  record.streamId = place.stream;          \
  record.graphId = graph;                  \
  record.start = timestamp();              \
  record.end = record.start + (duration);  \
  add_record(&record, sizeof record, offsetof(__typeof__(record), start), flushes)

#define CONTEXT ((CUcontext)((uintptr_t)place.context << 12 | place.device))

static void next_call(void) { correlation += place.call_step; }

/* Runs `effect` between the entry and exit callbacks of a driver function. */
#define DRIVER_CALL(name, outcome, effect, ...)                                \
  do {                                                                         \
    next_call();                                                               \
    name##_params arguments = {__VA_ARGS__};                                   \
    CUresult result = CUDA_ERROR_UNKNOWN;                                      \
    uint64_t kept = 0;                                                         \
    CUpti_CallbackData call = {.callbackSite = CUPTI_API_ENTER,                \
                               .functionParams = &arguments,                   \
                               .functionReturnValue = &result,                 \
                               .correlationData = &kept,                       \
                               .context = CONTEXT,                             \
                               .contextUid = place.context,                    \
                               .correlationId = correlation};                  \
    notify(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, &call); \
    effect;                                                                    \
    result = outcome;                                                          \
    call.callbackSite = CUPTI_API_EXIT;                                        \
    notify(CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_##name, &call); \
  } while (0)

static bool starting;

CUresult cuDriverGetVersion(int *version) {
  const char *other = getenv("TEST_DRIVER_VERSION");
  *version = other ? atoi(other) : CUDA_VERSION;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  REQUIRE(!starting);
  *count = 2;
  return started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

static void notify_of_context(CUpti_CallbackId id) {
  CUpti_ResourceData resource = {.context = CONTEXT};
  notify(CUPTI_CB_DOMAIN_RESOURCE, id, &resource);
}

void device_start(void) {
  const char *path = getenv("CUDA_INJECTION64_PATH");
  starting = true;
  if (path) {
    void *injection = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    REQUIRE(injection);
    int (*initialise)(void) = (int (*)(void))dlsym(injection, "InitializeInjection");
    REQUIRE(initialise && initialise() == 1);
  }
  starting = false;
  started = true;
  notify_of_context(CUPTI_CBID_RESOURCE_CONTEXT_CREATED);
}

void device_destroy_context(void) { notify_of_context(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING); }

static void add_kernel(const char *name, int64_t duration, uint32_t graph, int flushes) {
  RECORD(kernel_record, CONCURRENT_KERNEL);
  record.name = name;
  ADD_WORK(duration, graph, flushes);
}

void device_launch(const char *name, int64_t duration, int flushes) {
  DRIVER_CALL(cuLaunchKernel, CUDA_SUCCESS, add_kernel(name, duration, 0, flushes), .f = NULL);
}

static void add_copy(enum copy kind, uint64_t bytes, uint32_t graph) {
  if (kind == FILL) {
    RECORD(CUpti_ActivityMemset4, MEMSET);
    record.bytes = bytes;
    ADD_WORK(500, graph, 0);
  } else if (kind == BETWEEN_DEVICES) {
    RECORD(CUpti_ActivityMemcpyPtoP4, MEMCPY2);
    record.copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_PTOP;
    record.bytes = bytes;
    ADD_WORK(500, graph, 0);
  } else {
    RECORD(CUpti_ActivityMemcpy6, MEMCPY);
    record.copyKind = kind == TO_DEVICE ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD
                      : kind == TO_HOST ? CUPTI_ACTIVITY_MEMCPY_KIND_DTOH
                                        : CUPTI_ACTIVITY_MEMCPY_KIND_DTOD;
    record.bytes = bytes;
    ADD_WORK(500, graph, 0);
  }
}

void device_copy(enum copy kind, uint64_t bytes) {
  if (kind == FILL)
    DRIVER_CALL(cuMemsetD8Async, CUDA_SUCCESS, add_copy(kind, bytes, 0), .N = bytes);
  else
    DRIVER_CALL(cuMemcpyAsync, CUDA_SUCCESS, add_copy(kind, bytes, 0), .ByteCount = bytes);
}

void device_make_graph(uint32_t id, const char *name, int kernels) {
  static int made;
  CUgraphExec handle = NULL;
  graphs_exist = true;
  graph_kernel = name;
  graph_kernels = kernels;
#define MAKE (handle = GRAPH_HANDLE, live_graph_id = id)
  switch (made++ % 3) {
    case 0: DRIVER_CALL(cuGraphInstantiateWithFlags, CUDA_SUCCESS, MAKE, .phGraphExec = &handle); break;
    case 1: DRIVER_CALL(cuGraphInstantiateWithParams, CUDA_SUCCESS, MAKE, .phGraphExec = &handle); break;
    case 2: DRIVER_CALL(cuGraphInstantiateWithParams_ptsz, CUDA_SUCCESS, MAKE, .phGraphExec = &handle);
  }
}

static void add_graph(int flushes) {
  if (is_enabled(CUPTI_ACTIVITY_KIND_GRAPH_TRACE)) {
    RECORD(CUpti_ActivityGraphTrace2, GRAPH_TRACE);
    ADD_WORK(9000, live_graph_id, flushes);
    return;
  }
  for (int i = 0; i < graph_kernels; i++) add_kernel(graph_kernel, 1000, live_graph_id, flushes);
  add_copy(TO_HOST, 8, live_graph_id);
  add_copy(BETWEEN_DEVICES, 8, live_graph_id);
  add_copy(FILL, 8, live_graph_id);
}

void device_launch_graph(int flushes) {
  DRIVER_CALL(cuGraphLaunch, CUDA_SUCCESS, add_graph(flushes), .hGraph = GRAPH_HANDLE);
}

void device_destroy_graph(void) {
  DRIVER_CALL(cuGraphExecDestroy, CUDA_SUCCESS, live_graph_id = 0, .hGraphExec = GRAPH_HANDLE);
}

static CUpti_ActivityMemory4 memory_record(bool allocates, uint64_t address, uint64_t bytes) {
  RECORD(CUpti_ActivityMemory4, MEMORY2);
  record.memoryOperationType =
      allocates ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE;
  record.memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
  record.contextId = place.context;
  record.address = address;
  record.bytes = bytes;
  record.timestamp = timestamp();
  record.memoryPoolConfig.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_INVALID;
  return record;
}

static void record_alloc(enum memory kind, uint64_t address, uint64_t bytes) {
  static const CUpti_ActivityMemoryKind kinds[] = {[DEVICE] = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                                                   [ARRAY] = CUPTI_ACTIVITY_MEMORY_KIND_ARRAY,
                                                   [MANAGED] = CUPTI_ACTIVITY_MEMORY_KIND_MANAGED,
                                                   [STATIC] = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC,
                                                   [PINNED] = CUPTI_ACTIVITY_MEMORY_KIND_PINNED};
  CUpti_ActivityMemory4 record = memory_record(true, address, bytes);
  record.memoryKind = kinds[kind];
  add_record(&record, sizeof record, 0, 0);
  if (place.allocates_slowly) wait_for_flushes(3);
}

void device_alloc_without_a_call(enum memory kind, uint64_t address, uint64_t bytes) {
  next_call();
  record_alloc(kind, address, bytes);
}

void device_alloc(enum memory kind, uint64_t address, uint64_t bytes) {
  CUdeviceptr block = 0;
  CUarray array = NULL;
  CUDA_ARRAY_DESCRIPTOR shape = {.Width = bytes / 4, .Format = CU_AD_FORMAT_HALF, .NumChannels = 2};
#define TAKE (block = address, array = (CUarray)address, record_alloc(kind, address, bytes))
  switch (kind) {
    case DEVICE: DRIVER_CALL(cuMemAlloc_v2, CUDA_SUCCESS, TAKE, .dptr = &block, .bytesize = bytes); break;
    case MANAGED: DRIVER_CALL(cuMemAllocManaged, CUDA_SUCCESS, TAKE, .dptr = &block, .bytesize = bytes); break;
    case ARRAY: DRIVER_CALL(cuArrayCreate_v2, CUDA_SUCCESS, TAKE, .pHandle = &array, .pAllocateArray = &shape); break;
    default: device_alloc_without_a_call(kind, address, bytes);
  }
}

void device_alloc_pitched(uint64_t address, uint64_t width, uint64_t height) {
  CUdeviceptr block = 0;
  size_t pitch = 0;
  DRIVER_CALL(cuMemAllocPitch_v2, CUDA_SUCCESS,
              (block = address, pitch = (width + 511) / 512 * 512, record_alloc(DEVICE, address, pitch * height)),
              .dptr = &block, .pPitch = &pitch, .WidthInBytes = width, .Height = height);
}

void device_alloc_volume(uint64_t address, uint64_t side, bool is_sparse) {
  CUarray array = NULL;
  CUDA_ARRAY3D_DESCRIPTOR shape = {side, side, side, CU_AD_FORMAT_FLOAT, 1, is_sparse ? CUDA_ARRAY3D_SPARSE : 0};
  DRIVER_CALL(cuArray3DCreate_v2, CUDA_SUCCESS, array = (CUarray)address, .pHandle = &array, .pAllocateArray = &shape);
}

void device_alloc_mipmap(uint64_t address, uint64_t side, unsigned levels) {
  CUmipmappedArray array = NULL;
  CUDA_ARRAY3D_DESCRIPTOR shape = {side, side, 0, CU_AD_FORMAT_UNORM_INT8X1, 1, 0};
  /* Each level's record has an address of its own. */
  DRIVER_CALL(cuMipmappedArrayCreate, CUDA_SUCCESS,
              (array = (CUmipmappedArray)address, record_alloc(ARRAY, address + 8, side * side)), .pHandle = &array,
              .pMipmappedArrayDesc = &shape, .numMipmapLevels = levels);
}

static bool is_in_module_callback;

static void notify_of_module(CUpti_CallbackId what, CUpti_ModuleResourceData module) {
  CUpti_ResourceData resource = {.context = CONTEXT, .resourceDescriptor = &module};
  is_in_module_callback = true;
  notify(CUPTI_CB_DOMAIN_RESOURCE, what, &resource);
  is_in_module_callback = false;
}

void device_load_module(uint32_t id, uint64_t bytes, uint64_t managed) {
  struct cubin {
    Elf64_Ehdr header;
    Elf64_Shdr sections[7];
    Elf64_Sym symbols[2];
    char names[64];
  } cubin = {{.e_ident = ELFMAG "\2", .e_shoff = offsetof(struct cubin, sections), .e_shnum = 7, .e_shstrndx = 1},
             {{0},
              {.sh_type = SHT_STRTAB, .sh_offset = offsetof(struct cubin, names), .sh_size = sizeof cubin.names},
              {.sh_type = SHT_SYMTAB, .sh_offset = offsetof(struct cubin, symbols), .sh_size = 48, .sh_link = 1},
              {.sh_name = 1, .sh_size = bytes},
              {.sh_name = 12, .sh_size = bytes},
              {.sh_name = 28, .sh_size = bytes},
              {.sh_name = 42, .sh_size = 9999}},
             {{.st_info = STT_OBJECT, .st_size = bytes}, {.st_info = STT_OBJECT, .st_other = 4, .st_size = managed}},
             "\0.nv.global\0.nv.global.init\0.nv.constant3\0.nv.constant4"};
  notify_of_module(CUPTI_CBID_RESOURCE_MODULE_LOADED, (CUpti_ModuleResourceData){id, sizeof cubin, (char *)&cubin});
  device_alloc_without_a_call(STATIC, 0x7000 + id, 3 * bytes);
}

void device_unload_module(uint32_t id) {
  notify_of_module(CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING, (CUpti_ModuleResourceData){.moduleId = id});
}

void device_fail_to_alloc(uint64_t bytes, bool for_want_of_memory) {
  DRIVER_CALL(cuMemAlloc_v2, for_want_of_memory ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE, ,
              .bytesize = bytes);
}

/* A pool's blocks lie in the 64 KiB from its base, which is how records know it. Its handle is another number. */
static struct pool {
  uint64_t size;
  bool is_alive;
} pools[8];
static _Thread_local CUstreamCaptureMode capture_mode;

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **data, CUdeviceptr at) {
  REQUIRE(count == 1);
  bool is_pooled = at >> 16 < 8 && pools[at >> 16].is_alive;
  switch (attributes[0]) {
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE: *(void **)data[0] = is_pooled ? &pools[at >> 16] : NULL; break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(CUmemorytype *)data[0] = CU_MEMORYTYPE_DEVICE; break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int *)data[0] = place.device; break;
    default: REQUIRE(!"a known attribute");
  }
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
  CUstreamCaptureMode previous = capture_mode;
  capture_mode = *mode, *mode = previous;
  return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void *value) {
  const struct pool *pool = (void *)handle;
  REQUIRE(pool->is_alive && attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
  REQUIRE(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
  *(cuuint64_t *)value = pool->size;
  return getenv("TEST_POOLS_UNMEASURED") ? CUDA_ERROR_NOT_SUPPORTED : CUDA_SUCCESS;
}

static uint64_t graph_bytes[2];

CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void *value) {
  REQUIRE(device >= 0 && device < 2 && attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT);
  REQUIRE(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED && !is_in_module_callback);
  *(cuuint64_t *)value = graph_bytes[device];
  return CUDA_SUCCESS;
}

void device_launch_allocating_graph(uint64_t bytes, bool succeeds) {
  if (succeeds)
    DRIVER_CALL(cuGraphLaunch, CUDA_SUCCESS, (graph_bytes[place.device] = bytes, record_alloc(DEVICE, 0, bytes)),
                .hGraph = GRAPH_HANDLE);
  else
    DRIVER_CALL(cuGraphUpload, CUDA_ERROR_OUT_OF_MEMORY, , .hGraph = GRAPH_HANDLE);
}

void device_trim_graph_memory(uint64_t bytes) {
  DRIVER_CALL(cuDeviceGraphMemTrim, CUDA_SUCCESS, graph_bytes[place.device] = bytes, .device = place.device);
}

void device_reclaim_graph_memory(void) { graph_bytes[place.device] = 0; }

/* The real one crashes if it records the free of a block that is from no pool. */
#define FREE_ASYNC(name)                                                                                           \
  DRIVER_CALL(name, CUDA_SUCCESS, REQUIRE(is_enabled(CUPTI_ACTIVITY_KIND_MEMORY2) == (address == POOLED_ADDRESS)), \
              .dptr = address)

/* These leave no record, as on hardware for a block that is older than tracing. */
void device_free(uint64_t address) {
  static int frees;
  switch (frees++ % 4) {
    case 0: DRIVER_CALL(cuMemFree_v2, CUDA_SUCCESS, , .dptr = address); break;
    case 1: FREE_ASYNC(cuMemFreeAsync); break;
    case 2: DRIVER_CALL(cuArrayDestroy, CUDA_SUCCESS, , .hArray = (CUarray)address); break;
    case 3: FREE_ASYNC(cuMemFreeAsync_ptsz);
  }
}

void device_fail_to_free(uint64_t address) {
  DRIVER_CALL(cuMemFree_v2, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, , .dptr = address);
}

void device_record_free(uint64_t address, uint64_t bytes) {
  CUpti_ActivityMemory4 record = memory_record(false, address, bytes);
  add_record(&record, sizeof record, 0, 0);
}

static void record_pool_alloc(uint64_t pool, uint64_t size, uint64_t used, bool imported) {
  CUpti_ActivityMemory4 record = memory_record(true, pool + used, 1);
  record.memoryPoolConfig.memoryPoolType =
      imported ? CUPTI_ACTIVITY_MEMORY_POOL_TYPE_IMPORTED : CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
  record.memoryPoolConfig.address = pool;
  record.memoryPoolConfig.pool.size = size;
  record.memoryPoolConfig.utilizedSize = used;
  add_record(&record, sizeof record, 0, 0);
}

void device_pool_alloc(uint64_t pool, uint64_t size, uint64_t used, bool imported) {
  CUdeviceptr block = 0;
#define TAKE_FROM_POOL \
  (block = pool + used, pools[pool >> 16] = (struct pool){size, true}, record_pool_alloc(pool, size, used, false))
  if (imported)
    record_pool_alloc(pool, size, used, true);
  else
    DRIVER_CALL(cuMemAllocAsync, CUDA_SUCCESS, TAKE_FROM_POOL, .dptr = &block, .bytesize = 1);
}

void device_pool_free(uint64_t pool, uint64_t size, uint64_t used_before, uint64_t bytes) {
  CUpti_ActivityMemory4 record = memory_record(false, pool, bytes);
  record.memoryPoolConfig.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
  record.memoryPoolConfig.address = pool;
  record.memoryPoolConfig.pool.size = size;
  record.memoryPoolConfig.utilizedSize = used_before;
  add_record(&record, sizeof record, 0, 0);
}

static void add_pool(CUpti_ActivityMemoryPoolOperationType what, uint64_t pool, uint64_t size, uint64_t used) {
  RECORD(pool_record, MEMORY_POOL);
  record.memoryPoolOperationType = what;
  record.memoryPoolType = CUPTI_ACTIVITY_MEMORY_POOL_TYPE_LOCAL;
  record.address = pool;
  record.size = size;
  record.utilizedSize = used;
  record.timestamp = timestamp();
  add_record(&record, sizeof record, 0, 0);
}

void device_pool_trim(uint64_t pool, uint64_t size, uint64_t used) {
  pools[pool >> 16].size = size;
  add_pool(CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_TRIMMED, pool, size, used);
}

void device_pool_destroy(uint64_t pool) {
  DRIVER_CALL(cuMemPoolDestroy, CUDA_SUCCESS, pools[pool >> 16].is_alive = false,
              .pool = (CUmemoryPool)&pools[pool >> 16]);
  add_pool(CUPTI_ACTIVITY_MEMORY_POOL_OPERATION_TYPE_DESTROYED, pool, 12345, 0);
}

void device_mem_create(uint64_t handle, uint64_t bytes, bool on_device, bool succeeds) {
  CUmemGenericAllocationHandle made = 0;
  CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED,
      .location = {on_device ? CU_MEM_LOCATION_TYPE_DEVICE : CU_MEM_LOCATION_TYPE_HOST_NUMA, place.device}};
  DRIVER_CALL(cuMemCreate, succeeds ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY, made = handle, .handle = &made,
              .size = bytes, .prop = &properties);
}

void device_mem_map(uint64_t handle, uint64_t address, uint64_t bytes) {
  CUpti_ActivityMemory4 record;
#define RECORD_IT (record = memory_record(true, address, bytes), add_record(&record, sizeof record, 0, 0))
  DRIVER_CALL(cuMemMap, CUDA_SUCCESS, RECORD_IT, .ptr = address, .size = bytes, .handle = handle);
}

void device_mem_retain(uint64_t handle, uint64_t address) {
  CUmemGenericAllocationHandle found = 0;
  DRIVER_CALL(cuMemRetainAllocationHandle, CUDA_SUCCESS, found = handle, .handle = &found, .addr = (void *)address);
}

void device_mem_unmap(uint64_t address, uint64_t bytes) {
  DRIVER_CALL(cuMemUnmap, CUDA_SUCCESS, , .ptr = address, .size = bytes);
}

void device_mem_release(uint64_t handle) { DRIVER_CALL(cuMemRelease, CUDA_SUCCESS, , .handle = handle); }
