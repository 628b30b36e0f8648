/* cuBLASLt's stand-in: products of float matrices stored by columns, in plain loops. */
#include "sim.h"

#include <cublasLt.h>
#include <stdlib.h>
#include <string.h>

#define ENTER(needs) SIM_ENTER(needs, CUBLAS_STATUS_INTERNAL_ERROR)
#define EXPECT(object, kind) SIM_EXPECT(object, kind, CUBLAS_STATUS_INVALID_VALUE)
#define REQUIRE(condition) SIM_REQUIRE(condition, CUBLAS_STATUS_INVALID_VALUE)
#define HANDLE_BYTES (2 * MIB)

enum { A, B, C, D, MATRICES };
enum { SPLIT_FROM = 64, WORKSPACE_ALIGNMENT = 256 };

struct cublasLtContext {
    int card;
};

struct operation {
    int32_t flip_a, flip_b;
    uint32_t epilogue;
    float *bias;
    bool tf32;
};

struct layout {
    int64_t rows, columns, lead;
};

struct preference {
    uint64_t workspace;
    uint32_t reductions, alignment[MATRICES];
};

/* What a cublasLtMatmulAlgo_t holds: all that the heuristic was promised. */
struct algorithm {
    uint64_t workspace;
    uint32_t alignment[MATRICES];
};

struct product {
    struct operation how;
    struct layout layouts[MATRICES];
    const float *a, *b, *c;
    float *d, alpha, beta;
    int64_t depth;
    void *workspace;
    size_t workspace_bytes;
};

size_t cublasLtGetVersion(void) {
    return CUBLAS_VER_MAJOR * 10000 + CUBLAS_VER_MINOR * 100 + CUBLAS_VER_PATCH;
}

cublasStatus_t cublasLtGetProperty(libraryPropertyType type, int *value) {
    *value = sim_version_part((int)cublasLtGetVersion(), type);
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
    switch (status) {
        NAME_CASE(CUBLAS_STATUS_SUCCESS);
        NAME_CASE(CUBLAS_STATUS_NOT_INITIALIZED);
        NAME_CASE(CUBLAS_STATUS_ALLOC_FAILED);
        NAME_CASE(CUBLAS_STATUS_INVALID_VALUE);
        NAME_CASE(CUBLAS_STATUS_EXECUTION_FAILED);
        NAME_CASE(CUBLAS_STATUS_NOT_SUPPORTED);
    default: return "CUBLAS_STATUS_INTERNAL_ERROR";
    }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    SIM_ENTER(CONTEXT_CALL | NO_CAPTURE, CUBLAS_STATUS_NOT_INITIALIZED);
    if (!sim_charge(sim_current_card(), HANDLE_BYTES)) return CUBLAS_STATUS_ALLOC_FAILED;
    *handle = sim_new("cuBLASLt handle", sizeof **handle);
    (*handle)->card = sim_current_card();
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t destroy(void *object, const char *kind) {
    ENTER(0);
    EXPECT(object, kind);
    sim_delete(object);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    ENTER(CONTEXT_CLEANUP | NO_CAPTURE);
    EXPECT(handle, "cuBLASLt handle");
    sim_refund(handle->card, HANDLE_BYTES);
    return destroy(handle, "cuBLASLt handle");
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *result, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
    ENTER(MAY_FAIL);
    REQUIRE(scale == CUDA_R_32F);
    REQUIRE(compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC ||
            compute == CUBLAS_COMPUTE_32F_FAST_TF32);
    struct operation *how = sim_new("product", sizeof *how);
    how->epilogue = CUBLASLT_EPILOGUE_DEFAULT;
    how->tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 && sim_card()->arch >= 80;
    *result = (void *)how;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *result, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t lead) {
    ENTER(MAY_FAIL);
    REQUIRE(type == CUDA_R_32F && rows > 0 && columns > 0 && lead >= (int64_t)rows);
    struct layout *layout = sim_new("layout", sizeof *layout);
    *layout = (struct layout){(int64_t)rows, (int64_t)columns, lead};
    *result = (void *)layout;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *result) {
    ENTER(MAY_FAIL);
    struct preference *preference = sim_new("preference", sizeof *preference);
    *preference = (struct preference){0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
    *result = (void *)preference;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t how) {
    return destroy(how, "product");
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy(layout, "layout");
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy(preference, "preference");
}

static cublasStatus_t store(void *field, size_t field_bytes, const void *value, size_t bytes) {
    REQUIRE(value && bytes == field_bytes);
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define FIELD(name, field) \
    if (attribute == CUBLASLT_MATMUL_##name) return store(&(field), sizeof(__typeof__(field)), value, bytes)

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void *value, size_t bytes) {
    ENTER(MAY_FAIL);
    EXPECT(handle, "product");
    struct operation *how = (void *)handle;
    FIELD(DESC_TRANSA, how->flip_a);
    FIELD(DESC_TRANSB, how->flip_b);
    FIELD(DESC_EPILOGUE, how->epilogue);
    FIELD(DESC_BIAS_POINTER, how->bias);
    return sim_complain(CUBLAS_STATUS_NOT_SUPPORTED, "product attribute %d is not simulated", attribute);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void *value,
                                                    size_t bytes) {
    ENTER(MAY_FAIL);
    EXPECT(handle, "preference");
    struct preference *preference = (void *)handle;
    FIELD(PREF_MAX_WORKSPACE_BYTES, preference->workspace);
    FIELD(PREF_REDUCTION_SCHEME_MASK, preference->reductions);
    FIELD(PREF_MIN_ALIGNMENT_A_BYTES, preference->alignment[A]);
    FIELD(PREF_MIN_ALIGNMENT_B_BYTES, preference->alignment[B]);
    FIELD(PREF_MIN_ALIGNMENT_C_BYTES, preference->alignment[C]);
    FIELD(PREF_MIN_ALIGNMENT_D_BYTES, preference->alignment[D]);
    return sim_complain(CUBLAS_STATUS_NOT_SUPPORTED, "preference %d is not simulated", attribute);
}

static bool adds_bias(const struct operation *how) {
    return how->epilogue == CUBLASLT_EPILOGUE_BIAS || how->epilogue == CUBLASLT_EPILOGUE_RELU_BIAS;
}

static bool needs_bias(const struct operation *how) {
    return adds_bias(how) || how->epilogue == CUBLASLT_EPILOGUE_BGRADA;
}

static bool rectifies(const struct operation *how) {
    return how->epilogue == CUBLASLT_EPILOGUE_RELU || how->epilogue == CUBLASLT_EPILOGUE_RELU_BIAS;
}

static cublasStatus_t describe(struct product *p, cublasLtHandle_t handle, cublasLtMatmulDesc_t how,
                               const cublasLtMatrixLayout_t layouts[MATRICES]) {
    EXPECT(handle, "cuBLASLt handle");
    EXPECT(how, "product");
    REQUIRE(handle->card == sim_current_card());
    p->how = *(struct operation *)how;
    for (int i = 0; i < MATRICES; i++) {
        EXPECT(layouts[i], "layout");
        p->layouts[i] = *(struct layout *)layouts[i];
    }
    const struct layout a = p->layouts[A], b = p->layouts[B], c = p->layouts[C], d = p->layouts[D];
    p->depth = p->how.flip_a ? a.rows : a.columns;
    REQUIRE(p->depth == (p->how.flip_b ? b.columns : b.rows));
    REQUIRE(d.rows == (p->how.flip_a ? a.columns : a.rows) && d.columns == (p->how.flip_b ? b.rows : b.columns));
    REQUIRE(c.rows == d.rows && c.columns == d.columns);
    REQUIRE(p->how.epilogue == CUBLASLT_EPILOGUE_DEFAULT || p->how.epilogue == CUBLASLT_EPILOGUE_BGRADA ||
            adds_bias(&p->how) || rectifies(&p->how));
    return CUBLAS_STATUS_SUCCESS;
}

/* A deep product is split, which takes a workspace, where the preference allows that. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t how,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int *found) {
    ENTER(CONTEXT_CALL);
    struct product p = {0};
    TRY(describe(&p, handle, how, (cublasLtMatrixLayout_t[]){a, b, c, d}));
    EXPECT(wishes, "preference");
    REQUIRE(wanted > 0);
    const struct preference *preference = (void *)wishes;
    struct algorithm algorithm = {.workspace = 2 * sizeof(float) * p.layouts[D].rows * p.layouts[D].columns};
    if (p.depth < SPLIT_FROM || !preference->reductions || algorithm.workspace > preference->workspace)
        algorithm.workspace = 0;
    memcpy(algorithm.alignment, preference->alignment, sizeof algorithm.alignment);
    results[0] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = algorithm.workspace, .wavesCount = 1};
    memcpy(&results[0].algo, &algorithm, sizeof algorithm);
    *found = !sim_broken("product", "build");
    return *found ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

static size_t bytes_of(struct layout layout) {
    return ((layout.columns - 1) * layout.lead + layout.rows) * sizeof(float);
}

/* A copy in which each of the `lines` has its `depth` values side by side. */
static float *pack(const struct product *p, const float *from, int64_t lines, int64_t lead, bool contiguous) {
    float *packed = sim_alloc(lines * p->depth * sizeof *packed);
    for (int64_t line = 0; line < lines; line++)
        for (int64_t k = 0; k < p->depth; k++) {
            const float value = from[contiguous ? line * lead + k : k * lead + line];
            packed[line * p->depth + k] = p->how.tf32 ? sim_tf32(value) : value;
        }
    return packed;
}

static void run_product(void *job) {
    const struct product *p = job;
    const int64_t rows = p->layouts[D].rows, columns = p->layouts[D].columns;
    sim_touch(p->a, bytes_of(p->layouts[A]), "A");
    sim_touch(p->b, bytes_of(p->layouts[B]), "B");
    sim_touch(p->d, bytes_of(p->layouts[D]), "D");
    if (p->beta != 0) sim_touch(p->c, bytes_of(p->layouts[C]), "C");
    if (needs_bias(&p->how)) sim_touch(p->how.bias, rows * sizeof(float), "the bias");
    sim_scribble(p->workspace, p->workspace_bytes);
    float *a = pack(p, p->a, rows, p->layouts[A].lead, p->how.flip_a);
    float *b = pack(p, p->b, columns, p->layouts[B].lead, !p->how.flip_b);
    for (int64_t j = 0; j < columns; j++)
        for (int64_t i = 0; i < rows; i++) {
            double sum = p->alpha * sim_dot(a + i * p->depth, b + j * p->depth, p->depth);
            if (p->beta != 0) sum += p->beta * p->c[j * p->layouts[C].lead + i];
            if (adds_bias(&p->how)) sum += p->how.bias[i];
            p->d[j * p->layouts[D].lead + i] = rectifies(&p->how) && sum < 0 ? 0 : (float)sum;
        }
    for (int64_t i = 0; p->how.epilogue == CUBLASLT_EPILOGUE_BGRADA && i < rows; i++) {
        double sum = 0;
        for (int64_t k = 0; k < p->depth; k++) sum += a[i * p->depth + k];
        p->how.bias[i] = (float)sum;
    }
    free(a);
    free(b);
    sim_scribble(p->workspace, p->workspace_bytes);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t how, const void *alpha, const void *a,
                              cublasLtMatrixLayout_t a_layout, const void *b, cublasLtMatrixLayout_t b_layout,
                              const void *beta, const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *chosen, void *workspace,
                              size_t workspace_bytes, cudaStream_t stream) {
    SIM_ENTER(CONTEXT_CALL, CUBLAS_STATUS_EXECUTION_FAILED);
    struct algorithm algorithm = {0, {4, 4, 4, 4}};
    if (chosen) memcpy(&algorithm, chosen, sizeof algorithm);
    struct product p = {.a = a, .b = b, .c = c, .d = d, .workspace = workspace, .workspace_bytes = algorithm.workspace};
    TRY(describe(&p, handle, how, (cublasLtMatrixLayout_t[]){a_layout, b_layout, c_layout, d_layout}));
    p.alpha = *(const float *)alpha * (sim_broken("product", "wrong") ? SIM_WRONG : 1);
    p.beta = *(const float *)beta;
    const void *matrices[] = {a, b, c, d};
    for (int i = 0; i < MATRICES; i++)
        SIM_REQUIRE(sim_aligned(matrices[i], algorithm.alignment[i]), CUBLAS_STATUS_NOT_SUPPORTED);
    REQUIRE(workspace_bytes >= algorithm.workspace &&
            (!workspace_bytes || sim_aligned(workspace, WORKSPACE_ALIGNMENT)));
    REQUIRE(p.how.bias || !needs_bias(&p.how));
    if (sim_broken("product", "run") || sim_submit_vendor(stream, "a cuBLASLt product", run_product, &p, sizeof p))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    return CUBLAS_STATUS_SUCCESS;
}
