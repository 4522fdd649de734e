// loss[i] = relu(own - to_classes[i][y] + first_margin) + relu(rival - own + second_margin), where y is the
// row's label, own = to_clusters[i][y], and rival is the largest to_clusters[i][j] in another cluster.
//
// The forward pass keeps only which hinges are active: (first is, rival's column or -1).
#include "common.cuh"

// A warp takes a row.
extern "C" __global__ void __launch_bounds__(kBlock)
    triplet_forward(float *__restrict__ losses, int2 *__restrict__ hinges,
                    const float *__restrict__ to_classes, const float *__restrict__ to_clusters,
                    const int *__restrict__ labels, const int *__restrict__ clusters, float first_margin,
                    float second_margin, int rows, int cols) {
    const int row = warp_index();
    if (row >= rows) return;
    const size_t start = size_t(row) * cols;
    const int label = labels[row], cluster = clusters[label];
    Best rival;
#pragma unroll 4
    for (int col = lane_index(); col < cols; col += 32)
        rival.offer(to_clusters[start + col], clusters[col] == cluster ? -1 : col);
    rival.reduce_over_warp();
    if (lane_index() > 0) return;

    // Unlike fmaxf, this lets a NaN through to where it is reported.
    const auto relu = [](float x) { return x <= 0.0f ? 0.0f : x; };
    const float own = to_clusters[start + label];
    const float first = relu(own - to_classes[start + label] + first_margin);
    const float second = rival.index < 0 ? 0.0f : relu(rival.value - own + second_margin);
    losses[row] = first + second;
    hinges[row] = int2{first > 0.0f, second > 0.0f ? rival.index : -1};
}

extern "C" __global__ void __launch_bounds__(kBlock)
    triplet_backward(float *__restrict__ dclasses, float *__restrict__ dclusters,
                     const float *__restrict__ dlosses, const int2 *__restrict__ hinges,
                     const int *__restrict__ labels, int rows, int cols) {
    const Piece<1> entry(cols);
    if (entry.row >= rows) return;
    const int2 hinge = hinges[entry.row];
    const float dloss = dlosses[entry.row], first = hinge.x ? dloss : 0.0f,
                second = hinge.y >= 0 ? dloss : 0.0f;
    const bool own = entry.col == labels[entry.row];
    dclasses[entry.offset] = own ? -first : 0.0f;
    dclusters[entry.offset] = own ? first - second : entry.col == hinge.y ? second : 0.0f;
}
