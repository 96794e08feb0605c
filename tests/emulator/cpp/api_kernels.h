// The driver's API for loading and launching kernels. A library and a module are one thing here, as are a kernel and a
// function.
#pragma once

#include "api_contexts.h"
#include "api_streams.h"

// `links.py` supplies this. It calls `add` with each text of PTX behind an image, or not at all if it knows none.
using AddUnit = void (*)(void* texts, const char* text, bool may_contract);
inline void (*find_ptx)(const void* image, AddUnit add, void* texts);

// Launches that wait, and graphs, keep a module alive after it has been unloaded.
inline auto& modules = *new std::map<const Module*, std::shared_ptr<Module>>;

// This is what cuFuncSetAttribute has set MAX_DYNAMIC_SHARED_SIZE_BYTES to.
inline auto& dynamic_shared_limits = *new std::map<const Function*, int>;

EXPORTED Status cuModuleLoadData(Module** handle, const void* image) {
    using Texts = std::vector<std::pair<std::string, bool>>;
    Texts texts;
    // This runs Python, so it must not hold the lock.
    find_ptx(
        image,
        [](void* to, const char* text, bool may_contract) {
            static_cast<Texts*>(to)->emplace_back(text, may_contract);
        },
        &texts);
    return api(INITIALISATION, [&] {
        if (texts.empty()) throw Unsupported{"a cubin whose PTX is not known"};
        auto module = std::make_shared<Module>();
        for (auto& [text, may_contract] : texts) module->add(std::move(text), may_contract);
        module->link();
        modules[*handle = module.get()] = module;
    });
}

EXPORTED Status cuModuleLoadDataEx(Module** handle, const void* image) { return cuModuleLoadData(handle, image); }
EXPORTED Status cuLibraryLoadData(Module** handle, const void* image) { return cuModuleLoadData(handle, image); }
EXPORTED Status cuLibraryGetModule(Module** handle, Module* library) { return *handle = library, SUCCESS; }

EXPORTED Status cuModuleUnload(Module* module) {
    return api(INITIALISATION, [&] {
        std::erase_if(dynamic_shared_limits, [&](auto& entry) { return entry.first->module == module; });
        modules.erase(module);
    });
}

EXPORTED Status cuLibraryUnload(Module* module) { return cuModuleUnload(module); }

inline const Symbol& symbol_in(Module* module, const char* name, Symbol::Kind kind) {
    if (!modules.contains(module)) throw INVALID_HANDLE;
    const Symbol* symbol = module->find(name);
    return symbol && symbol->kind == kind ? *symbol : throw NOT_FOUND;
}

EXPORTED Status cuModuleGetFunction(Function** kernel, Module* module, const char* name) {
    return api(INITIALISATION, [&] {
        Function* function = symbol_in(module, name, Symbol::FUNCTION).function;
        if (!function->is_kernel) throw NOT_FOUND;
        decode(*(*kernel = function));
    });
}

EXPORTED Status cuModuleGetGlobal_v2(Word* address, size_t* size, Module* module, const char* name) {
    return api(CONTEXT, [&] {
        const Symbol& symbol = symbol_in(module, name, Symbol::GLOBAL);
        if (address) *address = symbol.value;
        if (size) *size = symbol.size;
    });
}

EXPORTED Status cuLibraryGetKernel(Function** kernel, Module* module, const char* name) {
    return cuModuleGetFunction(kernel, module, name);
}
EXPORTED Status cuLibraryGetGlobal(Word* address, size_t* size, Module* module, const char* name) {
    return cuModuleGetGlobal_v2(address, size, module, name);
}
EXPORTED Status cuKernelGetFunction(Function** function, Function* kernel) { return *function = kernel, SUCCESS; }

EXPORTED Status cuFuncGetParamInfo(Function* kernel, size_t index, size_t* offset, size_t* size) {
    if (index >= kernel->parameters.size()) return INVALID_VALUE;
    *offset = kernel->parameters[index].offset;
    if (size) *size = kernel->parameters[index].size;
    return SUCCESS;
}

EXPORTED Status cuKernelGetParamInfo(Function* kernel, size_t index, size_t* offset, size_t* size) {
    return cuFuncGetParamInfo(kernel, index, offset, size);
}

inline int dynamic_shared_limit(const Function* kernel) {
    auto entry = dynamic_shared_limits.find(kernel);
    return entry != dynamic_shared_limits.end() ? entry->second
                                                : DEFAULT_SHARED_BYTES - int(kernel->module->static_shared_size);
}

// Numba asks for the first five of every kernel. Only ptxas knows the registers and constants, so those are nominal.
EXPORTED Status cuFuncGetAttribute(int* value, int attribute, Function* kernel) {
    return api(INITIALISATION, [&] {
        switch (attribute) {
        case 0: *value = 1024; break;                                // MAX_THREADS_PER_BLOCK
        case 1: *value = kernel->module->static_shared_size; break;  // SHARED_SIZE_BYTES
        case 2: *value = 0; break;                                   // CONST_SIZE_BYTES
        case 3: *value = kernel->locals_size; break;                 // LOCAL_SIZE_BYTES
        case 4: *value = 32; break;                                  // NUM_REGS
        case 8: *value = dynamic_shared_limit(kernel); break;        // MAX_DYNAMIC_SHARED_SIZE_BYTES
        default: throw Unsupported{"the function attribute " + std::to_string(attribute)};
        }
    });
}

EXPORTED Status cuFuncSetAttribute(Function* kernel, int attribute, int value) {
    return api(INITIALISATION, [&] {
        if (attribute == 9) return;  // PREFERRED_SHARED_MEMORY_CARVEOUT is a hint.
        if (attribute != 8) throw Unsupported{"the function attribute " + std::to_string(attribute)};
        if (value < 0 || value + kernel->module->static_shared_size > MOST_SHARED_BYTES) throw INVALID_VALUE;
        dynamic_shared_limits[kernel] = value;
    });
}

EXPORTED Status cuKernelGetAttribute(int* value, int attribute, Function* kernel, int) {
    return cuFuncGetAttribute(value, attribute, kernel);
}
EXPORTED Status cuKernelSetAttribute(int attribute, int value, Function* kernel, int) {
    return cuFuncSetAttribute(kernel, attribute, value);
}

EXPORTED Status cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function*, int threads, size_t) {
    return api(CONTEXT, [&] {
        *blocks = threads > 0 ? std::min<int>(THREADS_IN_A_MULTIPROCESSOR / threads, 32) : throw INVALID_VALUE;
    });
}

EXPORTED Status cuOccupancyMaxPotentialBlockSize(int* blocks, int* threads, Function*, void*, size_t,
                                                 int most_threads) {
    return api(CONTEXT, [&] {
        *threads = most_threads ? std::min(most_threads, 1024) : 1024;
        *blocks = MULTIPROCESSORS * std::min<int>(THREADS_IN_A_MULTIPROCESSOR / *threads, 32);
    });
}

// `values` points to each parameter's value. Otherwise `extra` has the key 1 and then a buffer of them all.
inline std::vector<char> gather_parameters(const Function& kernel, char** values, char** extra) {
    const std::vector<Parameter>& parameters = kernel.parameters;
    std::vector<char> bytes(parameters.empty() ? 0 : parameters.back().offset + parameters.back().size);
    const char* buffer = nullptr;
    for (; extra && *extra; extra += 2)
        if (Word(extra[0]) == 1) buffer = extra[1];
    if (!bytes.empty() && !values && !buffer) throw INVALID_VALUE;
    for (size_t index = 0; index < parameters.size(); ++index)
        memcpy(&bytes[parameters[index].offset], values ? values[index] : buffer + parameters[index].offset,
               parameters[index].size);
    return bytes;
}

inline Status enqueue(Launch launch, Stream* handle, char** values, char** extra) {
    return on_stream(handle, [&](Stream& stream) {
        if (!device.is_active) throw CONTEXT_IS_DESTROYED;
        auto [grid, block] = std::pair(launch.grid, launch.block);
        if (!volume(grid) || grid[0] > INT32_MAX || grid[1] > 65535 || grid[2] > 65535) throw INVALID_VALUE;
        if (!volume(block) || volume(block) > 1024 || block[2] > 64) throw INVALID_VALUE;
        if (launch.dynamic_shared_size && int64_t(launch.dynamic_shared_size) > dynamic_shared_limit(launch.kernel))
            throw INVALID_VALUE;
        launch.parameters = gather_parameters(*launch.kernel, values, extra), launch.limits = device.limits;
        queue.add(stream, [launch, module = modules.at(launch.kernel->module)] { run(launch); });
    });
}

EXPORTED Status cuLaunchKernel(Function* kernel, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                               unsigned depth, unsigned shared, Stream* stream, char** values, char** extra) {
    return enqueue({kernel, {x, y, z}, {width, height, depth}, shared, false}, stream, values, extra);
}

EXPORTED Status cuLaunchCooperativeKernel(Function* kernel, unsigned x, unsigned y, unsigned z, unsigned width,
                                          unsigned height, unsigned depth, unsigned shared, Stream* stream,
                                          char** values) {
    return enqueue({kernel, {x, y, z}, {width, height, depth}, shared, true}, stream, values, nullptr);
}

struct LaunchAttribute {
    int id, padding, value[16];
};

struct LaunchConfiguration {
    Extent grid, block;
    unsigned shared;
    Stream* stream;
    LaunchAttribute* attributes;
    unsigned attribute_count;
};

EXPORTED Status cuLaunchKernelEx(const LaunchConfiguration* given, Function* kernel, char** values, char** extra) {
    Launch launch{kernel, given->grid, given->block, given->shared, false};
    for (const LaunchAttribute& attribute : std::span(given->attributes, given->attribute_count)) {
        if (attribute.id != 2)
            return report({"the launch attribute " + std::to_string(attribute.id)});  // 2 is COOPERATIVE.
        launch.is_cooperative = attribute.value[0];
    }
    return enqueue(launch, given->stream, values, extra);
}
