/* The ops that NVIDIA's libraries can run: products on cuBLASLt, other convolutions and whole LSTMs on cuDNN. A library
 * is loaded when the first op needs it. Call all of these inside the card's context. */
#pragma once

#include "cuda/queue.h"

/* Where an op's tensors are on the card, slot for slot; NULL for none. */
struct addresses {
    void *in[OP_INPUTS], *out[OP_OUTPUTS];
};

/* Plans an OP_CONV_* that has no finish, or an OP_LSTM together with its OP_LSTM_BACKWARD if there is one, for the
 * program's rows. It sets `plan` and `kernel`, adds out[OUT_SCRATCH], and sizes the LSTM's memo; so it comes before
 * program_plan(), whose alignment must be POOL_ALIGNMENT. It adds no op, and may use and wait for the queue.
 *
 * If the library is broken, or has nothing that works for the op, this logs the cause, leaves the op as it was, with a
 * NULL `plan`, and succeeds: the op is then for wick's own kernels. It fails only for lack of memory. */
wick_status vendor_prepare(struct cuda_queue *queue, struct program *program, struct op *op);

/* Queues a planned op on `stream`. Results that are a TENSOR_SUM are added to it. It can be captured, once the op has
 * run outside a capture: the libraries set themselves up on first use.
 *
 * No result may share memory with an input. Ops may run side by side on the queue's streams, but for two LSTM ops: they
 * use one cuDNN handle with its inner streams and buffers, and the backward one also writes its memo. */
wick_status vendor_run(struct cuda_queue *queue, const struct op *op, const struct addresses *at, CUstream stream);

/* Frees the `plan` of an op that vendor_prepare() was given or reached, if it has one. */
void vendor_release(struct cuda_queue *queue, struct op *op);

/* Frees the queue's handles. */
void vendor_close(struct cuda_queue *queue);
