// For each row a of A, the peak and the sum of exp2(scale * a . b + bias[b] - peak) over the rows b of B.
// The products live only in registers. Operands come packed by `cuda.py` in the order in which the tensor
// cores take them, so every copy and load is contiguous.
//
// A "unit" is 128 rows by 16 columns in float16. With SPLIT, units come in pairs, high part and remainder,
// and three products give float32 accuracy. Otherwise a pair is 32 columns of high parts.

constexpr int UNIT = 256;             // in uint4, as are all the offsets below
constexpr int STAGE = 3 * 2 * UNIT;   // a pair of units of A, and of each of two tiles of B
constexpr int STAGES = 4;

__device__ __forceinline__ void copy_async(uint4* to, const uint4* from) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;"
                 :: "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from) : "memory");
}

__device__ __forceinline__ float fast_exp2(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x));
    return y;
}

__device__ __forceinline__ void mma(float (&c)[4], const uint4& a, unsigned b0, unsigned b1) {
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
}

// A fragment of 16 rows of A is also two fragments of 8 rows of B, so one packing serves both sides.
__device__ __forceinline__ void multiply(float (&c)[4][8][4], const uint4 (&a)[4], const uint4 (&b)[4]) {
    #pragma unroll
    for (int n = 0; n < 4; ++n)
        #pragma unroll
        for (int m = 0; m < 4; ++m) {
            mma(c[m][2 * n], a[m], b[n].x, b[n].z);
            mma(c[m][2 * n + 1], a[m], b[n].y, b[n].w);
        }
}

// Block (x, y) takes 128 rows of A and the y-th share of B, 256 rows at a time; each of its 8 warps holds
// 64 x 64 products. Every group of four threads leaves one partial result for each of its rows.
template <bool SPLIT>
__global__ void __launch_bounds__(256, 1) log_sums(
    const uint4* __restrict__ A, const uint4* __restrict__ B, const float2* __restrict__ bias, float scale,
    int n_pairs, int n_tiles, float* __restrict__ peaks, float* __restrict__ sums)
{
    extern __shared__ uint4 stages[];
    const int thread = threadIdx.x, lane = thread % 32, warp_row = thread / 128, warp_column = thread / 32 % 4;
    const int first_tile = (long long)n_tiles * blockIdx.y / gridDim.y;
    const int end_tile = (long long)n_tiles * (blockIdx.y + 1) / gridDim.y;
    const size_t tile_size = (size_t)n_pairs * 2 * UNIT;
    A += blockIdx.x * tile_size + thread;

    int next_tile = first_tile, next_pair = 0, next_stage = 0;
    auto fetch = [&] {
        if (next_tile < end_tile) {
            uint4* to = stages + next_stage * STAGE + thread;
            const uint4* from = B + 2 * next_tile * tile_size + next_pair * 2 * UNIT + thread;
            #pragma unroll
            for (int unit = 0; unit < 2; ++unit) {
                copy_async(to + unit * UNIT, A + (next_pair * 2 + unit) * UNIT);
                copy_async(to + (2 + unit) * UNIT, from + unit * UNIT);
                copy_async(to + (4 + unit) * UNIT, from + tile_size + unit * UNIT);
            }
            if (++next_pair == n_pairs) next_pair = 0, ++next_tile;
        }
        next_stage = (next_stage + 1) % STAGES;
        asm volatile("cp.async.commit_group;" ::: "memory");
    };
    for (int i = 0; i < STAGES - 1; ++i) fetch();

    float peak[8], sum[8];
    #pragma unroll
    for (int row = 0; row < 8; ++row) peak[row] = -1e30f, sum[row] = 0;

    int stage = 0;
    for (int tile = first_tile; tile < end_tile; ++tile) {
        float products[4][8][4] = {};
        for (int pair = 0; pair < n_pairs; ++pair, stage = (stage + 1) % STAGES) {
            asm volatile("cp.async.wait_group %0;" :: "n"(STAGES - 2) : "memory");
            __syncthreads();
            const uint4* a_at = stages + stage * STAGE + warp_row * 128 + lane;
            const uint4* b_at = stages + stage * STAGE + (2 + warp_column / 2 * 2) * UNIT + warp_column % 2 * 128 + lane;
            uint4 a[2][4], b[2][4];
            #pragma unroll
            for (int unit = 0; unit < 2; ++unit)
                #pragma unroll
                for (int i = 0; i < 4; ++i) a[unit][i] = a_at[unit * UNIT + i * 32], b[unit][i] = b_at[unit * UNIT + i * 32];
            multiply(products, a[0], b[0]);
            fetch();
            if (SPLIT) {
                multiply(products, a[1], b[0]);
                multiply(products, a[0], b[1]);
            } else {
                multiply(products, a[1], b[1]);
            }
        }
        float2 offsets[8];
        #pragma unroll
        for (int n = 0; n < 8; ++n) offsets[n] = bias[(size_t)tile * 128 + warp_column * 32 + n * 4 + lane % 4];
        #pragma unroll
        for (int row = 0; row < 8; ++row) {
            float logits[16], top = peak[row], total = 0;
            #pragma unroll
            for (int i = 0; i < 16; ++i) {
                logits[i] = fmaf(products[row / 2][i / 2][row % 2 * 2 + i % 2], scale, i % 2 ? offsets[i / 2].y : offsets[i / 2].x);
                top = fmaxf(top, logits[i]);
            }
            #pragma unroll
            for (int i = 0; i < 16; ++i) total += fast_exp2(logits[i] - top);
            sum[row] = fmaf(sum[row], fast_exp2(peak[row] - top), total);
            peak[row] = top;
        }
    }

    #pragma unroll
    for (int row = 0; row < 8; ++row) {
        float top = fmaxf(peak[row], __shfl_xor_sync(~0u, peak[row], 1));
        top = fmaxf(top, __shfl_xor_sync(~0u, top, 2));
        float total = sum[row] * fast_exp2(peak[row] - top);
        total += __shfl_xor_sync(~0u, total, 1);
        total += __shfl_xor_sync(~0u, total, 2);
        const size_t at = ((size_t)(blockIdx.y * 4 + warp_column) * gridDim.x + blockIdx.x) * 128 + warp_row * 64 + row * 8 + lane / 4;
        if (lane % 4 == 0) peaks[at] = top, sums[at] = total;
    }
}
