// The examples' algorithms in CUDA C, for ../kernels.py.
#define TILE 256

extern "C" __global__ void nbody(const float4* __restrict__ bodies, float* __restrict__ out, int n) {
  __shared__ float4 tile[TILE];
  int i = blockIdx.x * TILE + threadIdx.x;
  float4 nothing = {0, 0, 0, 0}, own = i < n ? bodies[i] : nothing;
  float x = 0, y = 0, z = 0;
  for (int start = 0; start < n; start += TILE) {
    tile[threadIdx.x] = start + threadIdx.x < n ? bodies[start + threadIdx.x] : nothing;
    __syncthreads();
    for (int k = 0; k < TILE; k++) {
      float4 other = tile[k];
      float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
      float nearness = 1 / sqrtf(0.01f + dx * dx + dy * dy + dz * dz);
      float pull = other.w * nearness * nearness * nearness;
      x += dx * pull, y += dy * pull, z += dz * pull;
    }
    __syncthreads();
  }
  if (i < n) out[3 * i] = x, out[3 * i + 1] = y, out[3 * i + 2] = z;
}

__device__ float normal(unsigned long long seed, unsigned high, unsigned low) {
  unsigned a = low, b = high, c = 0, d = 0, first = seed, second = seed >> 32;
  for (int round = 0; round < 10; round++) {
    unsigned left = __umulhi(c, 0xCD9E8D57) ^ b ^ first, right = __umulhi(a, 0xD2511F53) ^ d ^ second;
    b = c * 0xCD9E8D57, d = a * 0xD2511F53, a = left, c = right;
    first += 0x9E3779B9, second += 0xBB67AE85;
  }
  float radius = sqrtf(-2 * logf((a + 0.5f) * 0x1p-32f));
  float t = (((int)b >> 8) + 0.5f) * 0x1p-24f;
#ifdef FAST
  return radius * sinf(t * 3.14159265f);
#else
  return radius * sinpif(t);
#endif
}

extern "C" __global__ void monte_carlo(float* payoffs, int n, float spot, float strike, float rate,
                                       float volatility, float years, int steps,
                                       unsigned long long seed) {
  int path = blockIdx.x * blockDim.x + threadIdx.x;
  if (path >= n) return;
  float interval = years / steps, drift = (rate - volatility * volatility / 2) * interval;
  float spread = volatility * sqrtf(interval), price = spot, total = 0;
  for (int step = 0; step < steps; step++) {
    price *= expf(drift + spread * normal(seed, path, step));
    total += price;
  }
  payoffs[path] = fmaxf(total / steps - strike, 0);
}

extern "C" __global__ void stencil(const double* __restrict__ old, double* __restrict__ out,
                                   int depth, int height, int width, double rate) {
  int k = blockIdx.x * blockDim.x + threadIdx.x, j = blockIdx.y, i = blockIdx.z;
  if (0 < i && i < depth - 1 && 0 < j && j < height - 1 && 0 < k && k < width - 1) {
    int plane = height * width, at = i * plane + j * width + k;
    double around = old[at - plane] + old[at + plane] + old[at - width] + old[at + width];
    around += old[at - 1] + old[at + 1];
    out[at] = old[at] + rate * (around - 6 * old[at]);
  }
}

extern "C" __global__ void tree(const float4* __restrict__ boxes, unsigned nodes,
                                const float2* __restrict__ queries, unsigned* __restrict__ counts,
                                int n, float radius) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float2 at = queries[i];
  unsigned stack[64], top = 1, count = 0;
  stack[0] = 0;
  while (top > 0) {
    unsigned node = stack[--top];
    float4 box = boxes[node];
    float dx = fmaxf(fmaxf(box.x - at.x, at.x - box.z), 0);
    float dy = fmaxf(fmaxf(box.y - at.y, at.y - box.w), 0);
    if (dx * dx + dy * dy <= radius * radius) {
      if (node >= nodes / 2) count++;
      else stack[top++] = 2 * node + 2, stack[top++] = 2 * node + 1;
    }
  }
  counts[i] = count;
}
