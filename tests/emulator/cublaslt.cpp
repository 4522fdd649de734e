// The part of libcublasLt that relata calls: column-major D = alpha op(A) op(B) + beta C + bias, refusing
// the types, shapes and alignments that the library's documentation rules out.
#include <map>
#include <utility>
#include <vector>

#include "card.h"
#include "runtime.h"

namespace emulator {
namespace {

enum Status { Success = 0, InvalidValue = 7, NotSupported = 15 };
enum Type { F32 = 0, Bf16 = 14 };
enum { kTransposeA = 3, kTransposeB = 4, kEpilogue = 7, kBiasPointer = 8 };
enum { kMaxWorkspace = 1, kReductionMask = 3, kAlignmentA = 5, kAlignmentB, kAlignmentC, kAlignmentD };
constexpr int kCompute32F = 68, kNoEpilogue = 1, kBiasEpilogue = 4;

// The stream that uses each workspace.
using Handle = std::map<void *, Stream *>;

struct Attribute {
    size_t size;
    uint64_t value;
};
using Attributes = std::map<int, Attribute>;

Status set(Attributes *attributes, int key, const void *value, size_t size) {
    if (!attributes->count(key) || attributes->at(key).size != size) return InvalidValue;
    std::memcpy(&attributes->at(key).value, value, size);
    return Success;
}

struct Layout {
    Type type;
    uint64_t rows, cols;
    int64_t stride;

    size_t element() const { return type == F32 ? 4 : 2; }

    bool fits(const void *data, uint64_t alignment) const {
        return reinterpret_cast<uintptr_t>(data) % alignment == 0 &&
               is_device_memory(data, ((cols - 1) * stride + rows) * element());
    }

    float read(const void *data, size_t row, size_t col) const {
        const size_t at = col * stride + row;
        return type == F32 ? static_cast<const float *>(data)[at]
                           : from_bits(uint32_t(static_cast<const uint16_t *>(data)[at]) << 16);
    }

    void write(void *data, size_t row, size_t col, float value) const {
        if (type == F32) {
            static_cast<float *>(data)[col * stride + row] = value;
        } else {
            static_cast<uint16_t *>(data)[col * stride + row] = to_bf16(value);
        }
    }
};

// An algorithm here is what its caller promised when asking for it.
struct Algorithm {
    uint64_t workspace, alignment[4], unused[3];
};

struct Heuristic {
    Algorithm algorithm;
    size_t workspace;
    Status state;
    float waves;
    int reserved[4];
};

Status check(const Attributes &operation, const Layout &a, const Layout &b, const Layout &c,
             const Layout &d) {
    const bool ta = operation.at(kTransposeA).value, tb = operation.at(kTransposeB).value;
    const uint64_t epilogue = operation.at(kEpilogue).value;
    if ((ta ? a.cols : a.rows) != d.rows || (tb ? b.rows : b.cols) != d.cols) return InvalidValue;
    if ((ta ? a.rows : a.cols) != (tb ? b.cols : b.rows) || c.rows != d.rows || c.cols != d.cols)
        return InvalidValue;
    if (a.type != b.type || c.type != d.type || (a.type == F32 && d.type != F32)) return NotSupported;
    return epilogue == kNoEpilogue || epilogue == kBiasEpilogue ? Success : NotSupported;
}

// A column-major matrix times a vector. Each `slice` of the depth is summed on its own.
std::vector<float> multiply(const std::vector<float> &matrix, const std::vector<float> &vector, size_t slice,
                            bool on_tensor_cores) {
    const size_t depth = vector.size(), rows = matrix.size() / depth;
    const size_t at_once = on_tensor_cores ? products_at_once() : 1;
    std::vector<float> totals(rows);
    std::vector<double> sums(rows);
    for (size_t k = 0; k < depth; ++k) {
        for (size_t i = 0; i < rows; ++i) sums[i] += double(matrix[k * rows + i]) * vector[k];
        const bool ends_slice = (k + 1) % slice == 0 || k + 1 == depth;
        if (ends_slice || (k + 1) % at_once == 0)
            for (double &sum : sums) sum = on_tensor_cores ? accumulated(sum) : float(sum);
        if (ends_slice)
            for (size_t i = 0; i < rows; ++i) totals[i] += float(std::exchange(sums[i], 0.0));
    }
    return totals;
}

} // namespace

extern "C" {

size_t cublasLtGetVersion() { return 130000; }
Status cublasLtCreate(Handle **handle) { return *handle = new Handle, Success; }
Status cublasLtDestroy(Handle *handle) { return delete handle, Success; }

Status cublasLtMatrixLayoutCreate(Layout **layout, Type type, uint64_t rows, uint64_t cols, int64_t stride) {
    if ((type != F32 && type != Bf16) || !rows || !cols || stride < int64_t(rows)) return InvalidValue;
    return *layout = new Layout{type, rows, cols, stride}, Success;
}
Status cublasLtMatrixLayoutDestroy(Layout *layout) { return delete layout, Success; }

Status cublasLtMatmulDescCreate(Attributes **operation, int compute, Type scale) {
    if (compute != kCompute32F || scale != F32) return NotSupported;
    *operation = new Attributes{
        {kTransposeA, {4, 0}}, {kTransposeB, {4, 0}}, {kEpilogue, {4, kNoEpilogue}}, {kBiasPointer, {8, 0}}};
    return Success;
}
Status cublasLtMatmulDescSetAttribute(Attributes *operation, int key, const void *value, size_t size) {
    return set(operation, key, value, size);
}
Status cublasLtMatmulDescDestroy(Attributes *operation) { return delete operation, Success; }

Status cublasLtMatmulPreferenceCreate(Attributes **preference) {
    *preference = new Attributes{{kMaxWorkspace, {8, 0}}, {kReductionMask, {4, 7}}};
    for (int key = kAlignmentA; key <= kAlignmentD; ++key) (**preference)[key] = {4, 256};
    return Success;
}
Status cublasLtMatmulPreferenceSetAttribute(Attributes *preference, int key, const void *value, size_t size) {
    return set(preference, key, value, size);
}
Status cublasLtMatmulPreferenceDestroy(Attributes *preference) { return delete preference, Success; }

Status cublasLtMatmulAlgoGetHeuristic(Handle *, Attributes *operation, Layout *a, Layout *b, Layout *c,
                                      Layout *d, Attributes *preference, int, Heuristic *found, int *count) {
    *found = {}, *count = 1;
    found->workspace = found->algorithm.workspace = preference->at(kMaxWorkspace).value;
    for (int i = 0; i < 4; ++i) found->algorithm.alignment[i] = preference->at(kAlignmentA + i).value;
    return check(*operation, *a, *b, *c, *d);
}

Status cublasLtMatmul(Handle *handle, Attributes *operation, const float *alpha, const void *a, Layout *la,
                      const void *b, Layout *lb, const float *beta, const void *c, Layout *lc, void *d,
                      Layout *ld, const Algorithm *algorithm, void *workspace, size_t workspace_bytes,
                      Stream *stream) {
    if (const Status status = check(*operation, *la, *lb, *lc, *ld)) return status;
    const uint64_t *alignment = algorithm->alignment;
    if (!la->fits(a, alignment[0]) || !lb->fits(b, alignment[1]) || !lc->fits(c, alignment[2]) ||
        !ld->fits(d, alignment[3]))
        return InvalidValue;
    if (workspace_bytes < algorithm->workspace || !is_device_memory(workspace, workspace_bytes))
        return InvalidValue;
    if (handle->emplace(workspace, stream).first->second != stream) fail("two streams share a workspace");
    // The bias has D's type, and a value for each of its rows.
    const Layout bias_layout{ld->type, ld->rows, 1, int64_t(ld->rows)};
    const bool ta = operation->at(kTransposeA).value, tb = operation->at(kTransposeB).value;
    const bool biased = operation->at(kEpilogue).value == kBiasEpilogue;
    const void *bias = reinterpret_cast<const void *>(operation->at(kBiasPointer).value);
    if (biased && !bias_layout.fits(bias, 16)) return InvalidValue;

    enqueue(stream, [=, alpha = *alpha, beta = *beta, la = *la, lb = *lb, lc = *lc, ld = *ld] {
        const size_t m = ld.rows, depth = ta ? la.rows : la.cols;
        // The library picks a kernel by the shape. Some split the depth, and some add in a second pass.
        const uint64_t shape = (m << 40) + (ld.cols << 20) + depth;
        const size_t slice = ((depth >> card_choice(shape, 3)) / 16 + 1) * 16;
        const bool adds_after_rounding = ld.type == Bf16 && card_choice(~shape, 2);

        std::vector<float> left(m * depth), right(depth);
        for (size_t k = 0; k < depth; ++k)
            for (size_t i = 0; i < m; ++i) left[k * m + i] = ta ? la.read(a, k, i) : la.read(a, i, k);
        for (size_t j = 0; j < ld.cols; ++j) {
            for (size_t k = 0; k < depth; ++k) right[k] = tb ? lb.read(b, j, k) : lb.read(b, k, j);
            const std::vector<float> sums = multiply(left, right, slice, la.type == Bf16);
            for (size_t i = 0; i < m; ++i) {
                float value = alpha * sums[i];
                if (adds_after_rounding) value = from_bits(uint32_t(to_bf16(value)) << 16);
                if (beta != 0.0f) value += beta * lc.read(c, i, j);
                if (biased) value += bias_layout.read(bias, i, 0);
                ld.write(d, i, j, value);
            }
        }
    });
    return Success;
}

} // extern "C"
} // namespace emulator
