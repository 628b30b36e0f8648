/* Stands where Nsight would: NVTX loads the library that NVTX_INJECTION64_PATH names. This one prints each range. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *name) {
    printf("range %s", name);
    return 0;
}

static int pop(void) {
    puts(" ends");
    return 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) { // NOLINT(readability-identifier-naming)
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size)) return 0;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
