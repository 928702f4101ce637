// C (m x n) = A (m x k) times B (k x n): row-major f16, summed in f32. dense.py launches it.
#include <cuda_fp16.h>
#include <cstdint>

__device__ __forceinline__ uint32_t shared_address(const void* p) { return (uint32_t)__cvta_generic_to_shared(p); }

// Tiles are visited in bands of 16 tile rows, which keeps their operands in the L2 cache.
__device__ __forceinline__ int2 tile_at(int index, int down, int across) {
  int band = index / (16 * across), within = index % (16 * across), height = min(down - 16 * band, 16);
  return make_int2(16 * band + within % height, within / height);
}

// ---- sm_80 and later: cp.async, ldmatrix and mma.sync. Tiles of 128 x 128 x 64; sizes are multiples of those. ----

// Rows of 128 bytes, whose 16-byte chunks are permuted by the row, so that ldmatrix meets no bank twice.
__device__ __forceinline__ uint32_t swizzled(int row, int chunk) { return row * 128 + ((chunk ^ (row & 7)) << 4); }

extern "C" __global__ void __launch_bounds__(128, 2) matmul_mma(const half* a, const half* b, half* c, int m, int n, int k) {
  constexpr int STAGES = 3, STAGE = 32768, B_AT = 16384;
  extern __shared__ __align__(1024) char memory[];
  uint32_t base = shared_address(memory);
  int2 tile = tile_at(blockIdx.x, m / 128, n / 128);
  int t = threadIdx.x, lane = t % 32, top = t / 64 * 64, panel = t / 32 % 2, steps = k / 64;
  const half* left = a + (size_t)(tile.x * 128 + t / 8) * k + t % 8 * 8;
  const half* right = b + (size_t)(t / 16) * n + tile.y * 128 + t % 16 * 8;
  auto fetch = [&](int step) {
    uint32_t stage = base + step % STAGES * STAGE;
    if (step < steps) {
#pragma unroll
      for (int i = 0; i < 8; i++) {
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(stage + swizzled(t / 8 + 16 * i, t % 8)),
                     "l"(left + (size_t)16 * i * k + step * 64));
        asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(stage + B_AT + t % 16 / 8 * 8192 + swizzled(t / 16 + 8 * i, t % 8)),
                     "l"(right + (size_t)(step * 64 + 8 * i) * n));
      }
    }
    asm volatile("cp.async.commit_group;");
  };
  float sum[4][8][4] = {};
  for (int step = 0; step < STAGES - 1; step++) fetch(step);
  for (int step = 0; step < steps; step++) {
    asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
    __syncthreads();
    uint32_t stage = base + step % STAGES * STAGE;
#pragma unroll
    for (int s = 0; s < 4; s++) {
      uint32_t x[4][4], y[4][4];
#pragma unroll
      for (int i = 0; i < 4; i++) {
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(x[i][0]), "=r"(x[i][1]), "=r"(x[i][2]), "=r"(x[i][3])
                     : "r"(stage + swizzled(top + 16 * i + lane % 16, 2 * s + lane / 16)));
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(y[i][0]), "=r"(y[i][1]), "=r"(y[i][2]), "=r"(y[i][3])
                     : "r"(stage + B_AT + panel * 8192 + swizzled(16 * s + lane % 16, 2 * i + lane / 16)));
      }
      if (s == 0) fetch(step + STAGES - 1);
#pragma unroll
      for (int i = 0; i < 4; i++)
#pragma unroll
        for (int j = 0; j < 8; j++)
          asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                       : "+f"(sum[i][j][0]), "+f"(sum[i][j][1]), "+f"(sum[i][j][2]), "+f"(sum[i][j][3])
                       : "r"(x[i][0]), "r"(x[i][1]), "r"(x[i][2]), "r"(x[i][3]), "r"(y[j / 2][j % 2 * 2]), "r"(y[j / 2][j % 2 * 2 + 1]));
    }
  }
#pragma unroll
  for (int i = 0; i < 8; i++)
#pragma unroll
    for (int j = 0; j < 8; j++) {
      size_t row = tile.x * 128 + top + 8 * i + lane / 4, column = tile.y * 128 + panel * 64 + 8 * j + lane % 4 * 2;
      *(half2*)(c + row * n + column) = __floats2half2_rn(sum[i / 2][j][i % 2 * 2], sum[i / 2][j][i % 2 * 2 + 1]);
    }
}
