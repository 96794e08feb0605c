// The library that stands in for libcuda.so.1. CUDA's Python packages look up every function through cuGetProcAddress.
#include <dlfcn.h>

#include "api_contexts.h"
#include "api_kernels.h"
#include "api_memory.h"
#include "api_streams.h"

namespace {

// Each function that is asked for and not defined gets one of these, which reports that function's name if it is
// called.
constexpr size_t MOST_MISSING = 1024;
std::vector<std::string>& missing = *new std::vector<std::string>;

[[gnu::noinline]] Status report_missing(size_t index) { return report({"the driver's " + missing[index]}); }
template <size_t index>
Status call_missing() {
    return report_missing(index);
}

template <size_t... indices>
void* missing_function(const std::string& name, std::index_sequence<indices...>) {
    static constexpr Status (*functions[])() = {call_missing<indices>...};
    size_t index = std::ranges::find(missing, name) - missing.begin();
    if (index == missing.size()) missing.push_back(name);
    return index < MOST_MISSING ? reinterpret_cast<void*>(functions[index]) : nullptr;
}

// Gives the name of the variant that a version of CUDA means, for the functions whose signatures have changed lately.
std::string variant_of(const std::string& name, int version) {
    if (name == "cuCtxGetDevice" || name == "cuCtxSynchronize") return version >= 13000 ? name + "_v2" : name;
    if (name == "cuStreamGetCtx") return version >= 12050 ? name + "_v2" : name;
    if (name == "cuStreamGetCaptureInfo") return name + (version >= 12030 ? "_v3" : "_v2");
    if (name == "cuGetProcAddress") return name + "_v2";
    return "";
}

void* own_function(const std::string& name) {
    static void* const self = [] {
        Dl_info own;
        dladdr(reinterpret_cast<void*>(report_missing), &own);
        return dlopen(own.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    }();
    return dlsym(self, name.c_str());
}

}  // namespace

EXPORTED Status cuGetProcAddress_v2(const char* name, void** function, int version, Word, int* outcome) {
    static std::mutex lock;
    std::lock_guard guard(lock);
    std::string variant = variant_of(name, version);
    *function = own_function(variant.empty() ? name + std::string("_v2") : variant);
    if (!*function && variant.empty()) *function = own_function(name);
    if (!*function) *function = missing_function(name, std::make_index_sequence<MOST_MISSING>());
    if (outcome) *outcome = 0;
    return SUCCESS;
}

// Python's packages have their own names for the statuses, and ask for these texts only to add them to a message.
EXPORTED Status cuGetErrorName(Status status, const char** text) {
    static const std::map<Status, const char*> names = {
        {SUCCESS, "CUDA_SUCCESS"},
        {INVALID_VALUE, "CUDA_ERROR_INVALID_VALUE"},
        {OUT_OF_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY"},
        {NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED"},
        {NO_DEVICE, "CUDA_ERROR_NO_DEVICE"},
        {INVALID_DEVICE, "CUDA_ERROR_INVALID_DEVICE"},
        {INVALID_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT"},
        {INVALID_HANDLE, "CUDA_ERROR_INVALID_HANDLE"},
        {ILLEGAL_STATE, "CUDA_ERROR_ILLEGAL_STATE"},
        {NOT_FOUND, "CUDA_ERROR_NOT_FOUND"},
        {ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS"},
        {LAUNCH_TIMEOUT, "CUDA_ERROR_LAUNCH_TIMEOUT"},
        {CONTEXT_IS_DESTROYED, "CUDA_ERROR_CONTEXT_IS_DESTROYED"},
        {ASSERTION_FAILED, "CUDA_ERROR_ASSERT"},
        {ALREADY_REGISTERED, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED"},
        {MISALIGNED_ADDRESS, "CUDA_ERROR_MISALIGNED_ADDRESS"},
        {INVALID_ADDRESS_SPACE, "CUDA_ERROR_INVALID_ADDRESS_SPACE"},
        {INVALID_PC, "CUDA_ERROR_INVALID_PC"},
        {LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED"},
        {NOT_SUPPORTED, "CUDA_ERROR_NOT_SUPPORTED"},
        {STREAM_CAPTURE_UNSUPPORTED, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED"},
    };
    *text = names.contains(status) ? names.at(status) : nullptr;
    return *text ? SUCCESS : INVALID_VALUE;
}

EXPORTED Status cuGetErrorString(Status status, const char** text) { return cuGetErrorName(status, text); }

// The rest is for the Python side of the emulator.

EXPORTED void emulator_connect(decltype(find_ptx) finder, int version) { find_ptx = finder, device.version = version; }

// Runs all work that is still waiting. Gives the fault that has ended the context, if any, and revives the context.
EXPORTED Status emulator_settle() {
    api(INITIALISATION, [] { queue.wait_for_all(); });
    return std::exchange(queue.fault, SUCCESS);
}
