// CUB's device-wide primitives behind a C ABI. With no `temp`, each only sets `bytes`.
#include <cub/cub.cuh>

using u32 = unsigned;
using u64 = unsigned long long;
#define CALL(name, ...) extern "C" int name(void* temp, size_t* bytes, __VA_ARGS__, int n)

struct Odd {
  __device__ bool operator()(u32 x) const { return x & 1; }
};

CALL(reduce, const u32* in, u32* out) { return cub::DeviceReduce::Sum(temp, *bytes, in, out, n); }

CALL(scan, const u32* in, u32* out) {
  return cub::DeviceScan::ExclusiveSum(temp, *bytes, in, out, n);
}

CALL(histogram, const u32* in, u32* out) {
  return cub::DeviceHistogram::HistogramEven(temp, *bytes, in, out, 257, 0, 256, n);
}

CALL(select_odd, const u32* in, u32* out, u32* count) {
  return cub::DeviceSelect::If(temp, *bytes, in, out, count, n, Odd{});
}

#define SORT(name, Key) \
  CALL(name, const Key* in, Key* out) { return cub::DeviceRadixSort::SortKeys(temp, *bytes, in, out, n); }
SORT(sort_u32, u32) SORT(sort_f32, float) SORT(sort_u64, u64)

CALL(sort_u32_u32, const u32* keys, u32* keys_out, const u32* values, u32* values_out) {
  return cub::DeviceRadixSort::SortPairs(temp, *bytes, keys, keys_out, values, values_out, n);
}
