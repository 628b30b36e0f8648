/* The end of a step: combine, then apply. They are two kernels because no weight may change until every gradient is
 * known to be sound, and the end of a kernel is the only barrier across blocks.
 *
 * Nothing that one of them writes is read by other threads of the same kernel. `combine` reads the count of steps and
 * writes the fault and the rate; `apply` reads those two, and writes the count, the totals and the job's place. */
#pragma once

#include "cuda/kernels/block.cuh"
#include "math/loss.h"

/* The sum of one value from each thread, for every thread. */
OP float block_sum(float value) {
    __shared__ float of_warp[WARPS];
    value = lanes_sum(value);
    if (thread() % WARP == 0) of_warp[thread() / WARP] = value;
    __syncthreads();
    float sum = 0;
    EACH (warp, WARPS) sum += of_warp[warp];
    return sum;
}

/* Adds the blocks' copies to the sums. In training it also looks for a fault, and leaves in `squares` what each block's
 * gradients add to their norm. The table of parts is an argument, so that finding a block's part needs no load. */
extern "C" __global__ void __launch_bounds__(THREADS)
    combine(parts table, control *job, progress *progress, float *sums, const float *arena, float *squares,
            int training) {
    int found = 0;
    while (blockIdx.x >= table.items[found].first_block + table.items[found].blocks) found++;
    part p = table.items[found];

    bool checking = training && !job->partial;
    if (checking && blockIdx.x == 0 && thread() == THREADS - 1)
        job->rate = step_rate(job->optimizer, progress->steps + 1);

    int team = combine_team(p.copies), abreast = THREADS / team, member = thread() % team;
    float square = 0;
    for (long long first = (blockIdx.x - p.first_block) * abreast; first < p.size; first += p.blocks * abreast) {
        long long i = first + thread() / team;
        float sum = i < p.size && member == 0 ? sums[p.at + i] : 0;
        if (i < p.size) {
#pragma unroll 8
            for (int copy = member; copy < p.copies; copy += team)
                sum += arena[p.copies_at + (long long)copy * p.size + i];
        }
        for (int flip = team / 2; flip; flip /= 2) sum += __shfl_xor_sync(ALL_LANES, sum, flip);
        if (i >= p.size || member) continue;
        if (p.copies) sums[p.at + i] = sum;
        if (checking && !(p.at < TALLY_COUNT ? is_finite(sum) : is_sound(sum) && is_sound_at_rate(job->optimizer, sum)))
            progress->fault = 1;
        if (p.at >= TALLY_COUNT && p.at < TALLY_COUNT + job->optimizer.first_average) square += sum * sum;
    }
    if (!checking || job->optimizer.clip_norm == 0) return;
    square = block_sum(square);
    if (thread() == 0) squares[blockIdx.x] = square;
}

/* Changes the weights unless there is a fault, leaves the sums zero, and moves the job on to its next rows. */
extern "C" __global__ void __launch_bounds__(THREADS)
    apply(control *job, progress *progress, float *sums, float *weights, float *moments, long long trainable,
          const float *squares, int square_count, int rows, int outputs, int training) {
    if (blockIdx.x == 0 && thread() == 0) {
        job->place += rows;
        job->draws.step++;
        if (sums) job->scales += outputs;
    }
    if (!sums || job->partial) return;

    bool sound = !training || !progress->fault;
    if (blockIdx.x == 0 && thread() < TALLY_COUNT) {
        if (sound) progress->totals[thread()] += sums[thread()];
        if (sound && training && thread() == 0) progress->steps++;
        sums[thread()] = 0;
    }
    if (!training) return;

    optimizer o = job->optimizer;
    float rate = job->rate, square = 0, *gradients = sums + TALLY_COUNT;
    if (o.clip_norm != 0) {
        SHARE (i, square_count) square += squares[i];
        square = block_sum(square);
    }
    for (long long i = blockIdx.x * THREADS + thread(); i < trainable; i += gridDim.x * THREADS) {
        float gradient = gradients[i], weight = weights[i];
        gradients[i] = 0;
        if (!sound) continue;
        if (i < o.first_average)
            weight = update_weight(o, rate, weight, gradient * clip_factor(o, square), moments, trainable, i);
        weights[i] = i < o.first_non_negative ? weight : update_special(o, weight, gradient, i);
    }
}
