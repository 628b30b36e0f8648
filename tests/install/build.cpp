/* A user's C++ program, which fills in the options itself. It succeeds if the model has the right size. */
#include <wick.h>

int main() {
    wick_device *device = wick_open(nullptr);
    wick_model *m = wick_model_new(device, nullptr);

    wick_dense_opts dense{};
    dense.size_ = sizeof dense;
    dense.input = wick_input(m, "x", WICK_F32, wick_shape{1, {3}});
    dense.units = 2;

    wick_output_opts output{};
    output.size_ = sizeof output;
    output.node = wick_dense_with(m, &dense);
    output.loss = WICK_MSE;
    wick_output_with(m, &output);

    wick_compile_opts compile{};
    compile.size_ = sizeof compile;
    compile.model = m;
    bool right = wick_compile_with(&compile) == WICK_OK && wick_info(m)->parameters == 3 * 2 + 2;

    wick_model_free(m);
    wick_close(device);
    return right ? 0 : 1;
}
