/* Modules, which are shared objects that the stand-in NVRTC built, and the launching of their kernels. */
#include "driver.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_PARAMETER_BYTES = 4096, PARAMETER_ALIGNMENT = 16 };

struct launch_job {
    struct launch launch;
    _Alignas(PARAMETER_ALIGNMENT) char parameters[MOST_PARAMETER_BYTES + SIM_MOST_PARAMETERS * PARAMETER_ALIGNMENT];
};

static void *open_library(const struct sim_image *image) {
    char path[4096];
    snprintf(path, sizeof path, "%s/module-XXXXXX", sim_cache_folder());
    const int file = mkstemp(path);
    if (file < 0) return NULL;
    const bool written = write(file, image + 1, image->bytes) == (ssize_t)image->bytes;
    close(file);
    void *library = written ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    unlink(path);
    return library;
}

/* A variable in a kernel's own body has the kernel's name in its symbol. One in a device function counts only where
   the module has a single kernel, since nothing says who calls it. */
static void add_variable(CUmodule module, const char *symbol, struct variable variable) {
    module->variables[module->variable_count++] = variable;
    for (int i = 0; i < module->function_count; i++) {
        const char *name = module->functions[i]->kernel->name;
        char prefix[256];
        const int length = snprintf(prefix, sizeof prefix, "_ZZ%zu%sE", strlen(name), name);
        if (module->function_count > 1 && strncmp(symbol, prefix, length) != 0) continue;
        module->functions[i]->static_shared += (int)variable.bytes;
        module->functions[i]->most_dynamic_shared -= (int)variable.bytes;
    }
}

/* __shared__ became `static`: the variables with C++ names and no initial value. */
static void find_variables(CUmodule module, const char *elf) {
    const ElfW(Ehdr) *header = (const void *)elf;
    const ElfW(Shdr) *sections = (const void *)(elf + header->e_shoff);
    Dl_info loaded;
    dladdr(module->link, &loaded);
    for (const ElfW(Shdr) *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB) continue;
        const ElfW(Sym) *symbols = (const void *)(elf + table->sh_offset);
        const size_t count = table->sh_size / sizeof *symbols;
        module->variables = sim_alloc(count * sizeof *module->variables);
        for (const ElfW(Sym) *symbol = symbols; symbol < symbols + count; symbol++) {
            const char *name = elf + sections[table->sh_link].sh_offset + symbol->st_name;
            if (strncmp(name, "_Z", 2) != 0 || symbol->st_shndx >= header->e_shnum) continue;
            if (sections[symbol->st_shndx].sh_type != SHT_NOBITS || symbol->st_value % SIM_SHARED_ALIGNMENT) continue;
            add_variable(module, name, (struct variable){(char *)loaded.dli_fbase + symbol->st_value, symbol->st_size});
        }
    }
}

static void find_functions(CUmodule module) {
    const struct sim_kernel *kernels = dlsym(module->library, "sim_kernels");
    while (kernels[module->function_count].name) module->function_count++;
    module->functions = sim_alloc(module->function_count * sizeof(void *));
    for (int i = 0; i < module->function_count; i++) {
        module->functions[i] = sim_new("function", sizeof(struct CUfunc_st));
        *module->functions[i] = (struct CUfunc_st){&kernels[i], module, 0, PLAIN_SHARED};
    }
}

static CUresult check_image(const struct sim_image *image) {
    const int arch = sim_card()->arch;
    if (strncmp(image->magic, SIM_IMAGE_MAGIC, sizeof image->magic) != 0 || image->bytes > 64 * MIB ||
        image->hash != sim_hash(SIM_HASH_START, image + 1, image->bytes))
        return CUDA_ERROR_INVALID_IMAGE;
    if (image->arch > arch || (!image->is_ptx && image->arch / 10 != arch / 10)) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *result, const void *data) {
    ENTER(CONTEXT_CALL);
    const struct sim_image *image = data;
    TRY(check_image(image));
    void *library = open_library(image);
    if (!library) return sim_complain(CUDA_ERROR_INVALID_IMAGE, "cannot load a module from %s", sim_cache_folder());
    CUmodule module = sim_new("module", sizeof *module);
    *module = (struct CUmod_st){.library = library,
                                .context = current_context(),
                                .link = dlsym(library, "sim_link"),
                                .dynamic_shared = dlsym(library, "sim_shared")};
    find_functions(module);
    find_variables(module, (const char *)(image + 1));
    *result = module;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER(CONTEXT_CLEANUP);
    EXPECT(module, "module");
    finish_context(module->context);
    for (int i = 0; i < module->function_count; i++) sim_delete(module->functions[i]);
    free(module->functions);
    free(module->variables);
    dlclose(module->library);
    sim_delete(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(CONTEXT_CALL);
    EXPECT(module, "module");
    for (int i = 0; i < module->function_count; i++)
        if (!strcmp(module->functions[i]->kernel->name, name)) {
            *function = module->functions[i];
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_NOT_FOUND;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    ENTER(CONTEXT_CALL);
    EXPECT(function, "function");
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) return CUDA_SUCCESS;
    REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
    REQUIRE(value >= 0 && value + function->static_shared <= sim_card()->most_shared);
    function->most_dynamic_shared = value;
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
    ENTER(CONTEXT_CALL);
    EXPECT(function, "function");
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: *value = (int)function->kernel->most_threads; break;
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: *value = function->static_shared; break;
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: *value = function->most_dynamic_shared; break;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: *value = 32; break;
    default: *value = 0;
    }
    return CUDA_SUCCESS;
}

static void run_launch(void *untyped) {
    struct launch_job *job = untyped;
    void *arguments[SIM_MOST_PARAMETERS];
    if (!sim_is(job->launch.function, "function")) sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "its module was unloaded");
    const unsigned *sizes = job->launch.function->kernel->sizes;
    for (size_t i = 0, at = 0; sizes[i]; at += round_up(sizes[i++], PARAMETER_ALIGNMENT))
        arguments[i] = job->parameters + at;
    run_grid(&job->launch, arguments);
}

static CUresult check_launch(const struct launch *launch) {
    const struct sim_index grid = launch->grid, block = launch->block;
    const struct sim_kernel *kernel = launch->function->kernel;
    const uint64_t threads = (uint64_t)block.x * block.y * block.z;
    const char *excess = NULL;
    if (!grid.x || !grid.y || !grid.z || grid.x > INT32_MAX || grid.y > UINT16_MAX || grid.z > UINT16_MAX)
        excess = "grid";
    if (!threads || threads > MOST_THREADS || threads > (uint64_t)kernel->most_threads || block.z > 64)
        excess = "block";
    if ((long)launch->shared_bytes > launch->function->most_dynamic_shared ||
        launch->function->static_shared > PLAIN_SHARED)
        excess = "shared memory";
    if (!excess) return CUDA_SUCCESS;
    return sim_complain(
        CUDA_ERROR_INVALID_VALUE,
        "kernel %s has the wrong size of %s: grid (%u, %u, %u), block (%u, %u, %u), %d + %u shared bytes", kernel->name,
        excess, grid.x, grid.y, grid.z, block.x, block.y, block.z, launch->function->static_shared,
        launch->shared_bytes);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream stream, void **arguments,
                        void **extra) {
    ENTER(CONTEXT_CALL);
    EXPECT(function, "function");
    const unsigned *sizes = function->kernel->sizes;
    REQUIRE(function->module->context == current_context());
    REQUIRE(!extra && (arguments || !sizes[0]));
    struct launch_job job = {.launch = {function, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes}};
    TRY(check_launch(&job.launch));
    size_t at = 0;
    for (size_t i = 0, total = 0; sizes[i]; at += round_up(sizes[i++], PARAMETER_ALIGNMENT)) {
        total += sizes[i];
        REQUIRE(total <= MOST_PARAMETER_BYTES);
        memcpy(job.parameters + at, arguments[i], sizes[i]);
    }
    sim_counters.kernel_launches++;
    return sim_submit(stream, "a kernel", run_launch, &job, offsetof(struct launch_job, parameters) + at);
}
