// Agglomerative clustering of a few hundred items, and what SIRUS derives from the clusters.
#include "common.cuh"

namespace cluster {

// A cluster lives in the row of its first item, and its size is 0 in the other rows.
struct Linkage {
    static constexpr int kStale = -1;

    int items;
    float *distances;
    // For each row: how far its nearest neighbour is, which that is, and the row that it merges with in this
    // round, or else itself.
    float *gaps;
    int *nearest, *partners, *sizes;
    // For each item, the row of its cluster.
    int *labels;

    __device__ __forceinline__ Linkage(float *room, int items)
        : items(items), distances(room), gaps(room + size_t(items) * items),
          nearest(reinterpret_cast<int *>(gaps + items)), partners(nearest + items), sizes(partners + items),
          labels(sizes + items) {}

    __device__ __forceinline__ float &distance(int i, int j) const {
        return distances[size_t(i) * items + j];
    }

    // By a warp.
    __device__ __forceinline__ void find_nearest(int i) const {
        Best closest;
        for (int j = lane_index(); j < items; j += 32)
            closest.offer(-distance(i, j), j != i && sizes[j] > 0 ? j : -1);
        closest.reduce_over_warp();
        __syncwarp();
        if (lane_index() == 0) nearest[i] = closest.index, gaps[i] = -closest.value;
    }

    // The mean of two distances, one to row i and one to its partner. It is exact if they are equal.
    __device__ __forceinline__ float mean(int i, float to_own, float to_partner) const {
        const int other = sizes[partners[i]];
        return to_own + (to_partner - to_own) * (float(other) / (sizes[i] + other));
    }

    // By a warp: the distances from row i and its partner, as one, to every cluster that this round leaves.
    __device__ __forceinline__ void merge(int i) const {
        for (int j = lane_index(); j < items; j += 32) {
            // Of two rows that both grow, the first writes their distance.
            const bool is_others_job = partners[j] > j && j <= i;
            if (sizes[j] == 0 || partners[j] < j || is_others_job) continue;
            const auto to = [&](int k) { return mean(i, distance(i, k), distance(partners[i], k)); };
            distance(i, j) = distance(j, i) = mean(j, to(j), to(partners[j]));
        }
    }
};

} // namespace cluster

// Average linkage, by one block: merges the closest two clusters while their distance is at most `threshold`.
//
// A merged cluster is never nearer to a third than both its parts. So two clusters that are each other's
// nearest will merge whatever else does, and each round merges all such pairs at once. For the same reason,
// only rows whose nearest neighbour has merged need to search again. It works in shared memory if `room` is
// null.
extern "C" __global__ void __launch_bounds__(1024, 1)
    cluster_average_linkage(int *clusters, float *room, const float *cosines, float threshold, int items) {
    const cluster::Linkage state(room ? room : shared_memory<float>() + BlockReducer::kWords, items);
    const int warp = threadIdx.x / 32, warps = blockDim.x / 32;
    BlockReducer block;

    for (int i = warp; i < items; i += warps) {
        // fminf also turns a NaN into the largest distance.
        for (int j = lane_index(); j < items; j += 32)
            state.distance(i, j) = fminf(1.0f - cosines[size_t(min(i, j)) * items + max(i, j)], 2.0f);
        if (lane_index() == 0) state.labels[i] = i, state.sizes[i] = 1, state.nearest[i] = state.kStale;
    }
    while (true) {
        __syncthreads();
        for (int i = warp; i < items; i += warps)
            if (state.sizes[i] > 0 && state.nearest[i] == state.kStale) state.find_nearest(i);
        __syncthreads();

        bool any_merges = false;
        for (int i = threadIdx.x; i < items; i += blockDim.x) {
            const int j = state.nearest[i];
            const bool merges = j != state.kStale && state.nearest[j] == i && state.gaps[i] <= threshold;
            state.partners[i] = merges ? j : i;
            any_merges |= merges;
        }
        if (block.max(any_merges) == 0.0f) break;

        for (int i = warp; i < items; i += warps)
            if (state.partners[i] > i) state.merge(i);
        __syncthreads();

        for (int i = threadIdx.x; i < items; i += blockDim.x) {
            const int label = state.labels[i], j = state.nearest[i], partner = state.partners[i];
            state.labels[i] = min(label, state.partners[label]);
            if (j != state.kStale && state.partners[j] != j) state.nearest[i] = state.kStale;
            if (partner > i) state.sizes[i] += state.sizes[partner], state.sizes[partner] = 0;
        }
    }
    for (int i = threadIdx.x; i < items; i += blockDim.x) clusters[i] = state.labels[i];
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
