/* Pretend GPU drivers: just enough for the BOINC client's detection pass.
 *
 * Build once and install under the three names the client opens:
 *     cc -shared -fPIC -o libcuda.so drivers.c
 *     ln -s libcuda.so libOpenCL.so; ln -s libcuda.so libnvidia-ml.so.1
 * then put that folder on LD_LIBRARY_PATH. FAKE_GPU_NVIDIA, FAKE_GPU_AMD and
 * FAKE_GPU_INTEL give the device counts. Nothing can be computed on these devices.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define GIB (1ULL << 30)
#define LENGTH(array) (sizeof(array) / sizeof(*(array)))

struct model {
    const char *count_variable, *vendor, *name, *version, *driver;
    uint32_t vendor_id, compute_units, megahertz;
    uint64_t memory;
};

static const struct model MODELS[] = {
    {"FAKE_GPU_NVIDIA", "NVIDIA Corporation", "NVIDIA Fake GPU",
     "OpenCL 3.0 CUDA", "550.54", 0x10de, 28, 1800, 12 * GIB},
    {"FAKE_GPU_AMD", "Advanced Micro Devices, Inc.", "AMD Fake GPU",
     "OpenCL 2.0 AMD-APP (3602.0)", "3602.0", 0x1002, 32, 2000, 8 * GIB},
    {"FAKE_GPU_INTEL", "Intel(R) Corporation", "Intel Fake GPU",
     "OpenCL 3.0 NEO", "24.13.29138", 0x8086, 96, 1300, 4 * GIB},
};
static const struct model *const NVIDIA = &MODELS[0];

static uint32_t device_count(const struct model *model) {
    const char *text = getenv(model->count_variable);
    int count = text ? atoi(text) : 0;
    return count > 0 ? (uint32_t)count : 0;
}

/* CUDA driver API. Zero is success. */

enum { CUDA_OUT_OF_MEMORY = 2, CUDA_NO_DEVICE = 100 };

int cuInit(unsigned flags) { (void)flags; return device_count(NVIDIA) ? 0 : CUDA_NO_DEVICE; }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGetCount(int *count) { *count = (int)device_count(NVIDIA); return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuMemAlloc(void *pointer, size_t size) { (void)pointer; (void)size; return CUDA_OUT_OF_MEMORY; }
int cuMemFree(unsigned pointer) { (void)pointer; return 0; }

int cuDeviceGetName(char *name, int size, int device) {
    (void)device;
    snprintf(name, (size_t)size, "%s", NVIDIA->name);
    return 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device) {
    (void)device;
    *bytes = NVIDIA->memory;
    return 0;
}

int cuDeviceComputeCapability(int *major, int *minor, int device) {
    (void)device;
    *major = 8;
    *minor = 6;
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
    case 1: case 2: case 3: *value = 1024; break;            /* threads per block */
    case 4: *value = 64; break;                              /* block depth */
    case 5: case 11: *value = INT32_MAX; break;              /* grid width, pitch */
    case 6: case 7: *value = 65535; break;                   /* grid height, depth */
    case 8: *value = 49152; break;                           /* shared memory */
    case 9: case 12: *value = 65536; break;                  /* constant memory, registers */
    case 10: *value = 32; break;                             /* warp size */
    case 13: *value = (int)NVIDIA->megahertz * 1000; break;  /* clock in kHz */
    case 14: *value = 512; break;                            /* texture alignment */
    case 15: *value = 1; break;                              /* copies overlap kernels */
    case 16: *value = (int)NVIDIA->compute_units; break;
    case 33: *value = device + 1; break;                     /* PCI bus */
    default: *value = 0;
    }
    return 0;
}

/* NVML, where the client reads the display driver's version. */

int nvmlInit(void) { return 0; }
int nvmlShutdown(void) { return 0; }

int nvmlSystemGetDriverVersion(char *version, unsigned size) {
    snprintf(version, size, "%s", NVIDIA->driver);
    return 0;
}

/* OpenCL. Platform and device handles both point into MODELS. */

enum { CL_NO_DEVICE = -1, CL_BAD_VALUE = -30, CL_TYPE_GPU = 4 };

static int answer(const void *value, size_t size, size_t room, void *out, size_t *written) {
    if (out && size > room) return CL_BAD_VALUE;
    if (out) memcpy(out, value, size);
    if (written) *written = size;
    return 0;
}

#define TEXT(value) answer(value, strlen(value) + 1, room, out, written)
#define NUMBER(type, value) answer(&(type){value}, sizeof(type), room, out, written)

int clGetPlatformIDs(uint32_t room, const struct model **out, uint32_t *found) {
    uint32_t count = 0;
    for (size_t i = 0; i < LENGTH(MODELS); i++) {
        if (!device_count(&MODELS[i])) continue;
        if (out && count < room) out[count] = &MODELS[i];
        count++;
    }
    if (found) *found = count;
    return 0;
}

int clGetPlatformInfo(const struct model *model, uint32_t key, size_t room, void *out, size_t *written) {
    switch (key) {
    case 0x901: return TEXT(model->version);
    case 0x902: case 0x903: return TEXT(model->vendor);
    default: return CL_BAD_VALUE;
    }
}

int clGetDeviceIDs(const struct model *model, uint64_t type, uint32_t room,
                   const struct model **out, uint32_t *found) {
    uint32_t count = type & CL_TYPE_GPU ? device_count(model) : 0;
    for (uint32_t i = 0; out && i < count && i < room; i++) out[i] = model;
    if (found) *found = count;
    return count ? 0 : CL_NO_DEVICE;
}

int clGetDeviceInfo(const struct model *model, uint32_t key, size_t room, void *out, size_t *written) {
    switch (key) {
    case 0x1001: return NUMBER(uint32_t, model->vendor_id);
    case 0x1002: return NUMBER(uint32_t, model->compute_units);
    case 0x100c: return NUMBER(uint32_t, model->megahertz);
    case 0x101b: case 0x1032: case 0x1033: return NUMBER(uint64_t, 63);  /* float features */
    case 0x101f: return NUMBER(uint64_t, model->memory);
    case 0x1023: return NUMBER(uint64_t, 49152);                         /* local memory */
    case 0x1026: case 0x1027: return NUMBER(uint32_t, 1);                /* little endian, available */
    case 0x1029: return NUMBER(uint64_t, 1);                             /* runs kernels */
    case 0x102b: return TEXT(model->name);
    case 0x102c: return TEXT(model->vendor);
    case 0x102d: return TEXT(model->driver);
    case 0x102f: return TEXT(model->version);
    case 0x1030: return TEXT("cl_khr_fp64 cl_khr_icd");
    default: return CL_BAD_VALUE;
    }
}
