// Stands in for NVIDIA's driver where there is no card, so that a CUDA build compiles and launches its kernels as it
// would on one. Nothing is computed: all that is read back is zero.
//
//     cc -shared -fPIC -I "$CUDA_PATH/include" driver.c -o libcuda.so
//
// STAND_IN_CARD    the card's compute capability, such as 90
// STAND_IN_DRIVER  the newest CUDA that the driver knows, such as 13000
// STAND_IN_LOG     a file that gets a line for each kernel that is loaded, and for each launch, upload and read-back

#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static int setting(const char *name, int usual) { return getenv(name) ? atoi(getenv(name)) : usual; }

static CUresult note(const char *event, const char *detail) {
    static FILE *log;
    if (!log && getenv("STAND_IN_LOG")) log = fopen(getenv("STAND_IN_LOG"), "a");
    if (log) {
        fprintf(log, "%s %s\n", event, detail);
        fflush(log);
    }
    return CUDA_SUCCESS;
}

static void *some_handle(void) { return malloc(1); }

CUresult cuInit(unsigned flags) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { *version = setting("STAND_IN_DRIVER", CUDA_VERSION); return CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { *count = 1; return CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int index) { *device = index; return CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int room, CUdevice device) { snprintf(name, room, "stand-in"); return CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) { *bytes = (size_t)40 << 30; return CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = setting("STAND_IN_CARD", 90) / 10; break;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = setting("STAND_IN_CARD", 90) % 10; break;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: *value = 32; break;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 64 << 10; break;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: *value = 1024; break;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: *value = 64; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: *value = 0x7fffffff; break;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: *value = 65535; break;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 108; break;
    default: return CUDA_ERROR_INVALID_VALUE;
    }
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) { *context = some_handle(); return CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return CUDA_SUCCESS; }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { *stream = some_handle(); return CUDA_SUCCESS; }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) { return CUDA_SUCCESS; }
CUresult cuEventCreate(CUevent *event, unsigned flags) { *event = some_handle(); return CUDA_SUCCESS; }
CUresult cuEventRecord(CUevent event, CUstream stream) { return CUDA_SUCCESS; }
CUresult cuEventSynchronize(CUevent event) { return CUDA_SUCCESS; }
CUresult cuEventDestroy(CUevent event) { free(event); return CUDA_SUCCESS; }

// The card's memory is only addresses, which nobody may touch.
CUresult cuMemAllocAsync(CUdeviceptr *place, size_t bytes, CUstream stream) {
    void *addresses = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *place = (CUdeviceptr)addresses;
    return addresses == MAP_FAILED ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}
CUresult cuMemFreeAsync(CUdeviceptr place, CUstream stream) { return CUDA_SUCCESS; }
CUresult cuMemAllocHost(void **place, size_t bytes) { *place = aligned_alloc(4096, bytes); return CUDA_SUCCESS; }
CUresult cuMemFreeHost(void *place) { free(place); return CUDA_SUCCESS; }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) { return note("upload", ""); }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    memset(to, 0, bytes);
    return note("read", "");
}
CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D *copy, CUstream stream) {
    if (copy->dstMemoryType != CU_MEMORYTYPE_HOST) return note("upload", "");
    return cuMemcpyDtoHAsync(copy->dstHost, copy->srcDevice, copy->dstPitch * copy->Height, stream);
}

// A module is the architecture that its PTX is for, and a function is its name.
CUresult cuModuleLoadData(CUmodule *module, const void *ptx) {
    const char *target = strstr(ptx, ".target ");
    if (!target) return CUDA_ERROR_INVALID_PTX;
    target += strlen(".target ");
    *module = (CUmodule)strndup(target, strcspn(target, ",\n"));
    return CUDA_SUCCESS;
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    *function = (CUfunction)strdup(name);
    return note((const char *)module, name);
}
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) { return CUDA_SUCCESS; }
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    int fits = grid_x && grid_y && grid_z && grid_y <= 65535 && grid_z <= 65535 && block_x * block_y * block_z <= 1024;
    return fits ? note("launch", (const char *)function) : CUDA_ERROR_INVALID_VALUE;
}
