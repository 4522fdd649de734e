// y[i][j] = (offset + t / 2) t, where t = 1 + x[i][j], and the offset is `margin` if row i and column j have
// one label and otherwise 1 - margin. A thread takes an entry.
#include "common.cuh"

// Without `dy` it writes y, and with it the gradient of x.
extern "C" __global__ void __launch_bounds__(kBlock)
    margin_apply(float *__restrict__ out, const float *__restrict__ dy, const float *__restrict__ x,
                 const int *__restrict__ row_labels, const int *__restrict__ column_labels, float margin,
                 int rows, int cols) {
    const Piece<1> entry(cols);
    if (entry.row >= rows) return;
    const float offset = row_labels[entry.row] == column_labels[entry.col] ? margin : 1.0f - margin;
    const float t = 1.0f + x[entry.offset];
    out[entry.offset] = dy ? dy[entry.offset] * (offset + t) : (offset + 0.5f * t) * t;
}
