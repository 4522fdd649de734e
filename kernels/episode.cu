// An episode's prototypes, and the scores of its queries against them.
#include "episode.cuh"

// y[i] = the mean of the rows of x at the first `shot` of indices[i], plus the row at the last unless that is
// negative. A thread takes four columns.
extern "C" __global__ void __launch_bounds__(kBlock)
    prototypes_forward(float *__restrict__ y, const float *__restrict__ x, const int *__restrict__ indices,
                       int rows, int cols, int shot, int x_rows) {
    const Piece<4> piece(cols);
    if (piece.row >= rows) return;
    Floats<4> sum{};
    for (int i = 0; i <= shot; ++i) {
        const int from = indices[size_t(piece.row) * (shot + 1) + i];
        if (within(from, x_rows))
            sum.add(load4(x + size_t(from) * cols + piece.col), i < shot ? 1.0f / shot : 1.0f);
    }
    store(y + piece.offset, sum);
}

// Adds to dx. The indices all differ, so each row has one writer.
extern "C" __global__ void __launch_bounds__(kBlock)
    prototypes_backward(float *__restrict__ dx, const float *__restrict__ dy, const int *__restrict__ indices,
                        int rows, int cols, int shot, int x_rows) {
    const Piece<4> piece(cols);
    if (piece.row >= rows) return;
    const Floats<4> d = load4(dy + piece.offset);
    for (int i = 0; i <= shot; ++i) {
        const int to = indices[size_t(piece.row) * (shot + 1) + i];
        if (!within(to, x_rows)) continue;
        Floats<4> sum = load4(dx + size_t(to) * cols + piece.col);
        sum.add(d, i < shot ? 1.0f / shot : 1.0f);
        store(dx + size_t(to) * cols + piece.col, sum);
    }
}

// scores[i][j] = a[i] . b[j] for the `way` rows j of i's episode, or minus their squared distance. A block
// takes a row of a, of which an episode has `queries`.
extern "C" __global__ void __launch_bounds__(384, 3)
    episode_scores_forward(float *scores, const float *a, const float *b, int queries, int way, int cols,
                           int distance) {
    EpisodeRows<>(b, blockIdx.x / queries, way, cols, cols)
        .dots(scores + size_t(blockIdx.x) * way, a + size_t(blockIdx.x) * cols, 1.0f, distance);
}

// The first `rows` blocks take a row of da each, and the others one of db.
extern "C" __global__ void __launch_bounds__(384, 3)
    episode_scores_backward(float *da, float *db, const float *dscores, const float *a, const float *b,
                            int rows, int queries, int way, int cols, int distance) {
    const bool is_query = blockIdx.x < rows;
    const int row = is_query ? blockIdx.x : blockIdx.x - rows, episode = row / (is_query ? queries : way);
    const size_t at = size_t(row) * cols;
    const float *weights =
        dscores + (is_query ? size_t(row) * way : size_t(episode) * queries * way + row % way);
    EpisodeRows<>(is_query ? b : a, episode, is_query ? way : queries, cols, cols)
        .mix((is_query ? da : db) + at, 0, EpisodeWeights{weights, 0, is_query ? 1 : way}, nullptr,
             distance ? (is_query ? a : b) + at : nullptr);
}
