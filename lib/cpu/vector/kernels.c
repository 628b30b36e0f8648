/* This file, with the headers beside it, is compiled once for each instruction set, which VECTORS names. */
#include "cpu/vector/function.h"
#include "cpu/vector/norm.h"
#include "cpu/vector/planes.h"
#include "cpu/vector/pool.h"
#include "cpu/vector/recur.h"
#include "cpu/vector/twins.h"
#include "cpu/vector/update.h"

#define TABLE_OF(name) name##_kernels
#define TABLE(name) TABLE_OF(name)
#define TEXT_OF(name) #name
#define TEXT(name) TEXT_OF(name)

const struct vector_kernels TABLE(VECTORS) = {
    .name = TEXT(VECTORS),
    .lanes = LANES,
    .ops =
        {
            [OP_LOAD] = run_load,
            [OP_STORE] = run_store,
            [OP_ACTIVATE] = run_activate,
            [OP_CONV_FORWARD] = run_conv,
            [OP_CONV_DATA] = run_conv,
            [OP_CONV_FILTER] = run_conv_filter,
            [OP_SUM] = run_sum,
            [OP_FUNCTION] = run_function,
            [OP_SOFTMAX] = run_softmax,
            [OP_SOFTMAX_BACKWARD] = run_softmax_backward,
            [OP_CONCAT] = run_concat,
            [OP_SLICE] = run_slice,
            [OP_MAX_POOL] = run_max_pool,
            [OP_MAX_POOL_BACKWARD] = run_max_pool_backward,
            [OP_SUM_POOL] = run_sum_pool,
            [OP_SPREAD] = run_spread,
            [OP_NORMALIZE] = run_normalize,
            [OP_NORMALIZE_BACKWARD] = run_normalize_backward,
            [OP_MOMENTS] = run_moments,
            [OP_STATISTICS] = run_statistics,
            [OP_STATISTICS_BACKWARD] = run_statistics,
            [OP_GATHER] = run_gather,
            [OP_SCATTER] = run_scatter,
            [OP_MAP_STEPS] = run_map_steps,
            [OP_RECUR] = run_recur,
            [OP_RECUR_BACKWARD] = run_recur_backward,
            [OP_LOSS] = run_loss,
        },
    .product = tiled_product,
    .pack = pack,
    .conv_by_id = run_conv_by_id,
    .winograd = run_winograd,
    .pack_planes = pack_planes,
    .combine = combine,
    .squares = squares,
    .apply = apply,
};
