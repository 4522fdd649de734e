// All inline PTX, and the one other thing that a host compiler cannot read: the shared-memory
// declaration. The emulator replaces this header with plain C++ twins.
#pragma once

// The block's dynamic shared memory. Kernels use no other kind, so the launch alone decides its size.
template <typename T> __device__ __forceinline__ T *shared_memory() {
    extern __shared__ uint4 shared_base[];
    return reinterpret_cast<T *>(shared_base);
}

// Rounds two floats to the nearest bf16; `low` goes to the lower address.
__device__ __forceinline__ unsigned pack_bf16(float low, float high) {
    unsigned packed;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(packed) : "f"(high), "f"(low));
    return packed;
}

__device__ __forceinline__ float fast_exp2(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

__device__ __forceinline__ float fast_reciprocal(float x) {
    float y;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

// Starts copying 16 bytes from global to shared memory.
__device__ __forceinline__ void copy_async(void *shared, const void *global) {
    const unsigned address = __cvta_generic_to_shared(shared);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(address),
                 "l"(__cvta_generic_to_global(global))
                 : "memory");
}

// Makes one group of the copies that this thread has started since the last call.
__device__ __forceinline__ void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of this thread's groups but the latest `Pending`. Other threads see them after a barrier.
template <int Pending> __device__ __forceinline__ void wait_for_copies() {
    asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Loads four 8 x 8 bf16 matrices. Lane 8m + r points at row r of matrix m, and lane 4g + t receives
// columns 2t and 2t + 1 of row g of each.
__device__ __forceinline__ void load_matrices(unsigned (&out)[4], const void *row) {
    const unsigned address = __cvta_generic_to_shared(row);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
}

// The same, with each matrix transposed.
__device__ __forceinline__ void load_matrices_transposed(unsigned (&out)[4], const void *row) {
    const unsigned address = __cvta_generic_to_shared(row);
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(address)
                 : "memory");
}

// c (16 x 8, f32) += a (16 x 16, bf16) * b (16 x 8, bf16) on the tensor cores. Lane 4g + t holds
// c[g][2t], c[g][2t + 1], c[g + 8][2t] and c[g + 8][2t + 1].
__device__ __forceinline__ void mma(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
