// loss[i] = relu(own - to_classes[i][y] + first_margin) + relu(rival - own + second_margin), where y is the
// row's label, own = to_clusters[i][y], and rival is the largest to_clusters[i][j] in another cluster.
//
// A block takes a row. The forward pass keeps only which hinges are active: (first is, rival's column or -1).
#include "common.cuh"

namespace triplet {

constexpr int kColumnsAThread = 8;

struct Candidate {
    float score;
    int cluster;
};

} // namespace triplet

extern "C" __global__ void __launch_bounds__(kBlock)
    triplet_forward(float *__restrict__ losses, int2 *__restrict__ hinges,
                    const float *__restrict__ to_classes, const float *__restrict__ to_clusters,
                    const int *__restrict__ labels, const int *__restrict__ clusters, float first_margin,
                    float second_margin, int cols) {
    const int row = blockIdx.x, label = labels[row], cluster = clusters[label];
    const size_t start = size_t(row) * cols;
    const float own = to_clusters[start + label], of_class = to_classes[start + label];
    Best rival;
    for_each_column<triplet::kColumnsAThread>(
        cols, [&](int col) { return triplet::Candidate{to_clusters[start + col], clusters[col]}; },
        [&](triplet::Candidate other, int col) {
            rival.offer(other.score, other.cluster == cluster ? -1 : col);
        });
    rival = BlockReducer().best(rival);
    if (threadIdx.x > 0) return;

    // Unlike fmaxf, this lets a NaN through to where it is reported.
    const auto relu = [](float x) { return x <= 0.0f ? 0.0f : x; };
    const float first = relu(own - of_class + first_margin);
    const float second = rival.index < 0 ? 0.0f : relu(rival.value - own + second_margin);
    losses[row] = first + second;
    hinges[row] = int2{first > 0.0f, second > 0.0f ? rival.index : -1};
}

extern "C" __global__ void __launch_bounds__(kBlock)
    triplet_backward(float *__restrict__ dclasses, float *__restrict__ dclusters,
                     const float *__restrict__ dlosses, const int2 *__restrict__ hinges,
                     const int *__restrict__ labels, int cols) {
    const int row = blockIdx.x, label = labels[row];
    const int2 hinge = hinges[row];
    const float dloss = dlosses[row], first = hinge.x ? dloss : 0.0f, second = hinge.y >= 0 ? dloss : 0.0f;
    for (int col = threadIdx.x; col < cols; col += blockDim.x) {
        const size_t at = size_t(row) * cols + col;
        dclasses[at] = col == label ? -first : 0.0f;
        dclusters[at] = col == label ? first - second : col == hinge.y ? second : 0.0f;
    }
}
