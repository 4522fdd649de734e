// Agglomerative clustering of a few hundred items, and what SIRUS derives from the clusters.
#include "common.cuh"

// Average linkage, by one block: merges the closest two clusters while their distance is at most `threshold`.
//
// A cluster lives in the row of its first item, and `sizes` is 0 in the other rows. Each row caches its
// nearest neighbour. A merged cluster is never nearer than both its parts, so only the rows that pointed at
// one of those need to search again.
extern "C" __global__ void __launch_bounds__(1024, 1)
    cluster_average_linkage(int *clusters, float *distances, int *nearest, int *sizes, const float *cosines,
                            float threshold, int items) {
    constexpr int kStale = -1;
    const int thread = threadIdx.x, threads = blockDim.x, lane = lane_index();
    const auto distance = [&](int i, int j) -> float & { return distances[size_t(i) * items + j]; };
    int &chosen = *shared_memory<int>();

    for (int i = thread / 32; i < items; i += threads / 32) {
        // fminf also turns a NaN into the largest distance.
        for (int j = lane; j < items; j += 32)
            distance(i, j) = fminf(1.0f - cosines[size_t(min(i, j)) * items + max(i, j)], 2.0f);
        if (lane == 0) clusters[i] = i, sizes[i] = 1, nearest[i] = kStale;
    }
    for (int left = items; left > 1; --left) {
        __syncthreads();
        for (int i = thread / 32; i < items; i += threads / 32) {
            if (sizes[i] == 0 || nearest[i] != kStale) continue;
            Best closest;
            for (int j = lane; j < items; j += 32)
                closest.offer(-distance(i, j), j != i && sizes[j] > 0 ? j : -1);
            closest.reduce_over_warp();
            __syncwarp();
            if (lane == 0) nearest[i] = closest.index;
        }
        __syncthreads();
        if (thread < 32) {
            Best closest;
            for (int i = lane; i < items; i += 32)
                if (sizes[i] > 0) closest.offer(-distance(i, nearest[i]), i);
            closest.reduce_over_warp();
            if (lane == 0) chosen = -closest.value <= threshold ? closest.index : -1;
        }
        __syncthreads();
        if (chosen < 0) return;
        const int a = min(chosen, nearest[chosen]), b = max(chosen, nearest[chosen]);
        const int a_size = sizes[a], b_size = sizes[b];
        __syncthreads();
        for (int j = thread; j < items; j += threads) {
            if (clusters[j] == b) clusters[j] = a;
            if (j == a || nearest[j] == a || nearest[j] == b) nearest[j] = kStale;
            if (j == a || j == b) {
                sizes[j] = j == a ? a_size + b_size : 0;
            } else {
                distance(a, j) = distance(j, a) =
                    (a_size * distance(a, j) + b_size * distance(b, j)) / (a_size + b_size);
            }
        }
    }
}

// means[i] = the mean of the vectors in the cluster of item i.
extern "C" __global__ void __launch_bounds__(kBlock)
    cluster_means(float *__restrict__ means, const float *__restrict__ vectors,
                  const int *__restrict__ clusters, int items, int cols) {
    const Piece<4> piece(cols);
    if (piece.row >= items) return;
    const int own = clusters[piece.row];
    Floats<4> sum{};
    int members = 0;
    for (int item = 0; item < items; ++item) {
        if (clusters[item] != own) continue;
        sum.add(load4(vectors + size_t(item) * cols + piece.col));
        ++members;
    }
    store(means + piece.offset, sum.times(1.0f / members));
}

extern "C" __global__ void __launch_bounds__(kBlock)
    cluster_weights(float *__restrict__ weights, const float *__restrict__ cosines,
                    const int *__restrict__ clusters, float alpha, int items) {
    const Piece<1> entry(items);
    if (entry.row >= items) return;
    const bool similar = entry.row != entry.col && clusters[entry.row] == clusters[entry.col];
    weights[entry.offset] = similar ? fmaxf(1.0f + alpha * cosines[entry.offset], 0.0f) : 1.0f;
}
