/* A tensor stays on the chip if the stage both writes it and is the last to read it. It takes the shape of the first
 * convolution that touches it, with a border as wide as any of them reaches. Slots are not reused, except by a result
 * that overwrites its input, so borders that are cleared once stay zero for all of a block's rows. */
#include "cuda/chip.h"

size_t row_work(const struct program *program, const struct op *op) {
    size_t read = op->kind == OP_GATHER ? 0 : size_of(program, op->in[0]);
    return program->tensors[op->out[0]].kind == TENSOR_SUM ? read : MAX(read, size_of(program, op->out[0]));
}

int chip_home(const struct chip *chip, tensor_id tensor) {
    for (int i = 1; i < chip->slot_count; i++)
        if (chip->slots[i].tensor == tensor && !chip->slots[i].is_copy) return chip->slots[i].owner;
    return 0;
}

static int add_slot(struct chip *chip, tensor_id tensor, int floats) {
    int index = chip->slot_count++;
    chip->slots[index] = (struct slot){tensor, .owner = index, .floats = whole_vectors(floats)};
    return index;
}

static bool is_read_from(const struct program *program, const struct op *first, tensor_id tensor) {
    return program->tensors[tensor].last_reader >= first - program->ops;
}

static void add_weights(struct chip *chip, const struct op *op) {
    if (!reads_filter(op)) return;
    if (!chip_home(chip, op->in[1])) add_slot(chip, op->in[1], filter_floats(op->conv));
    if (op->in[IN_BIAS] && !chip_home(chip, op->in[IN_BIAS]))
        add_slot(chip, op->in[IN_BIAS], (int)size_of(chip->program, op->in[IN_BIAS]));
}

static void add_results(struct chip *chip, const struct op *op, bool with_rows) {
    const struct program *program = chip->program;
    for (int i = 0; i < OP_OUTPUTS; i++) {
        const struct tensor *tensor = &program->tensors[op->out[i]];
        if (!op->out[i] || chip_home(chip, op->out[i])) continue;
        if (tensor->kind == TENSOR_SUM) {
            add_slot(chip, op->out[i], is_conv(op) ? filter_floats(op->conv) : (int)tensor->size);
        } else if (with_rows && !tensor->varies && !is_read_from(program, chip->ops + chip->op_count, op->out[i])) {
            tensor_id input = i == 0 ? op_overwritable(program, op) : 0;
            int slot = add_slot(chip, op->out[i], (int)tensor->size), taken = chip_home(chip, input);
            if (taken && !is_read_from(program, op + 1, input)) chip->slots[slot].owner = taken;
        }
    }
}

/* ---- Shapes ---- */

static struct image image_of(struct conv c, bool of_y) {
    int rows = of_y ? c.down.out : c.down.in, columns = of_y ? c.across.out : c.across.in;
    return (struct image){rows, columns, of_y ? c.filters : c.channels, {0, rows}, {0, columns}};
}

static bool same_shape(struct image a, struct image b) {
    return a.rows == b.rows && a.columns == b.columns && a.channels == b.channels;
}

static void widen(struct reach *reach, struct reach other) {
    int end = MAX(reach->first + reach->count, other.first + other.count);
    reach->first = MIN(reach->first, other.first);
    reach->count = end - reach->first;
}

/* Softmax and its like need the classes of a position side by side, which gaps between pixels could break. */
static bool keeps_classes_together(const struct chip *chip, int slot, int channels) {
    for (const struct op *op = chip->ops; op < chip->ops + chip->op_count; op++) {
        if (!works_on_classes(op) || channels % op->width == 0) continue;
        if (chip_home(chip, op->in[0]) == slot || chip_home(chip, op->in[1]) == slot ||
            chip_home(chip, op->out[0]) == slot)
            return false;
    }
    return true;
}

/* Gives the tensor's own slot the shape, if it can take it, and returns the slot then. */
static int claim(struct chip *chip, tensor_id tensor, struct image image) {
    int home = chip_home(chip, tensor);
    if (!home) return 0;
    struct image *shape = &chip->slots[home].image;
    if (!shape->channels && keeps_classes_together(chip, home, image.channels)) *shape = image;
    return same_shape(*shape, image) ? home : 0;
}

static int slot_to_read(struct chip *chip, tensor_id tensor, struct image image) {
    int slot = claim(chip, tensor, image);
    for (int i = 1; i < chip->slot_count && !slot; i++)
        if (chip->slots[i].is_copy && chip->slots[i].tensor == tensor && same_shape(chip->slots[i].image, image))
            slot = i;
    if (slot) return slot;
    slot = add_slot(chip, tensor, 0);
    chip->slots[slot].is_copy = true;
    chip->slots[slot].image = image;
    return slot;
}

static void shape_images(struct chip *chip, const struct op *op, int images[2]) {
    bool back = op->kind == OP_CONV_DATA;
    images[0] = slot_to_read(chip, op->in[0], image_of(op->conv, back));
    widen(&chip->slots[images[0]].image.down, reach_along(op->conv.down, back));
    widen(&chip->slots[images[0]].image.across, reach_along(op->conv.across, back));
    if (op->kind == OP_CONV_FILTER)
        images[1] = slot_to_read(chip, op->in[1], image_of(op->conv, true));
    else
        claim(chip, op->out[0], image_of(op->conv, !back));
}

/* ---- Offsets ---- */

static bool place_slots(struct chip *chip, int shared_floats) {
    for (struct slot *slot = chip->slots + 1; slot < chip->slots + chip->slot_count; slot++) {
        struct image image = slot->image;
        if (slot != &chip->slots[slot->owner]) continue;
        if (image.channels)
            slot->floats = whole_vectors(image.down.count * image.across.count * pitch_of(image.channels));
        if (slot->floats > shared_floats - chip->floats) return false;
        slot->offset = chip->floats;
        chip->floats += slot->floats;
        if (chip->program->tensors[slot->tensor].kind == TENSOR_WEIGHT) chip->zeros_offset = chip->floats;
    }
    chip->scratch_offset = chip->floats;
    for (int i = 0; i < chip->op_count; i++) {
        const struct op *op = &chip->ops[i];
        if (!is_image_conv(op)) continue;
        chip->blockings[i] = block_conv(op->kind, op->conv, chip->threads, shared_floats - chip->scratch_offset);
        chip->floats = MAX(chip->floats, chip->scratch_offset + chip->blockings[i].scratch_floats);
    }
    return true;
}

static bool try_layout(struct chip *chip, bool with_rows, int shared_floats) {
    chip->slot_count = 1;
    chip->floats = chip->zeros_offset = 0;
    for (int i = 0; i < chip->op_count; i++) add_weights(chip, &chip->ops[i]);
    for (int i = 0; i < chip->op_count; i++) add_results(chip, &chip->ops[i], with_rows);
    for (int i = 0; i < chip->op_count; i++)
        if (is_image_conv(&chip->ops[i])) shape_images(chip, &chip->ops[i], chip->images[i]);
    return place_slots(chip, shared_floats);
}

/* 512 threads leave each 128 registers. Short rows do better with half as many, in twice as many blocks. */
static int threads_for(const struct program *program, const struct op *ops, int op_count) {
    for (const struct op *op = ops; op < ops + op_count; op++)
        if (op_varies(program, op) || row_work(program, op) > 2048) return 512;
    return 256;
}

bool chip_lay_out(struct chip *chip, const struct program *program, const struct op *ops, int op_count,
                  int shared_floats) {
    *chip = (struct chip){program, ops, op_count, .threads = threads_for(program, ops, op_count)};
    return try_layout(chip, true, shared_floats) || try_layout(chip, false, shared_floats);
}
