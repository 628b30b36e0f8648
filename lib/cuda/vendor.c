#include "cuda/cache.h"
#include "cuda/compiler.h"
#include "cuda/vendor/cudnn_library.h"

#include <stdarg.h>

static const struct vendor_kind *kind_of(const struct op *op) {
    if (!is_conv(op)) return &vendor_lstm;
    return conv_is_product(op->conv) ? &vendor_product : &vendor_conv;
}

wick_status vendor_prepare(struct cuda_queue *queue, struct program *program, struct op *op) {
    if (op->plan || op->kind == OP_LSTM_BACKWARD) return WICK_OK; /* that one goes with its OP_LSTM */
    if (!queue->vendor) queue->vendor = NEW(struct vendor, 1);
    if (!queue->vendor) return failure();

    wick_status status = kind_of(op)->open(queue);
    if (!status && kind_of(op)->prepare(queue, program, op)) status = fail_in("layer \"%s\"", op->layer);
    if (status == WICK_NO_MEMORY) return status;
    if (status) vendor_say(queue, "falling back on its own kernels: %s", wick_error());
    return program->status;
}

wick_status vendor_run(struct cuda_queue *queue, const struct op *op, const struct addresses *at, CUstream stream) {
    return kind_of(op)->run(queue, op, at, stream) ? fail_in("layer \"%s\"", op->layer) : WICK_OK;
}

void vendor_release(struct cuda_queue *queue, struct op *op) {
    if (op->plan && queue->vendor) kind_of(op)->release(op->plan);
    op->plan = NULL;
}

void vendor_close(struct cuda_queue *queue) {
    struct vendor *vendor = queue->vendor;
    if (!vendor) return;
    cublas_close(vendor);
    if (vendor->cudnn) cudnn.cudnnDestroy(vendor->cudnn);
    module_release(queue->card, vendor->module);
    free(vendor->said);
    free(vendor);
    queue->vendor = NULL;
}

wick_status vendor_handle_failed(const struct card *card, const char *what, size_t bytes) {
    /* A library takes more while it starts than it keeps. */
    return card_free_bytes(card) < 4 * bytes ? card_full(card, what, bytes) : failure();
}

void vendor_say(struct cuda_queue *queue, const char *format, ...) {
    struct vendor *vendor = queue->vendor;
    char line[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    uint64_t hash = hash_text(0, line);
    for (int i = 0; i < vendor->said_count; i++)
        if (vendor->said[i] == hash) return;
    uint64_t *said = APPEND(vendor->said, vendor->said_count);
    if (said) *said = hash;
    device_log(queue->base.device, WICK_LOG_NOTE, "wick: %s", line);
}

tensor_id vendor_scratch(struct program *program, size_t bytes) {
    if (!bytes) return 0;
    return program_tensor(program, (struct tensor){.kind = TENSOR_SCRATCH, .size = divide_up(bytes, sizeof(float))});
}

size_t vendor_place(size_t *total, size_t bytes) {
    size_t offset = *total;
    *total += round_up(bytes, POOL_ALIGNMENT);
    return offset;
}

wick_status vendor_launch(struct cuda_queue *queue, CUfunction kernel, size_t count, void **arguments,
                          CUstream stream) {
    enum { THREADS = 256, BLOCKS_PER_MULTIPROCESSOR = 8 };
    size_t blocks = MIN(divide_up(count, THREADS), (size_t)queue->card->multiprocessors * BLOCKS_PER_MULTIPROCESSOR);
    return CU(cuLaunchKernel, kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, arguments, NULL);
}

wick_status vendor_swap(struct cuda_queue *queue, struct swap swap, CUstream stream) {
    void *arguments[] = {&swap.from, &swap.to, &swap.outer, &swap.inner, &swap.width, &swap.add};
    return vendor_launch(queue, queue->vendor->swap_axes, (size_t)swap.outer * swap.inner * swap.width, arguments,
                         stream);
}
