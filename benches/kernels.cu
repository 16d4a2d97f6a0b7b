// The kernels of examples/ in plain CUDA C, line for line, timed on the `kernel/` rows of `isogpu bench`
// that are named as arguments. compare.py builds and runs it. kernels.ptx is its kernels alone, from NVRTC.

#ifndef __CUDACC_RTC__
#include "harness.cuh"
#endif

constexpr unsigned kMatrixTile = 16;
constexpr unsigned kBins = 256;
constexpr unsigned kValuesPerThread = 64;
constexpr unsigned kBodyTile = 256;

__global__ void matmul(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, unsigned n) {
  __shared__ float a_tile[kMatrixTile][kMatrixTile], b_tile[kMatrixTile][kMatrixTile];
  unsigned x = threadIdx.x, y = threadIdx.y;
  unsigned row = blockIdx.y * kMatrixTile + y, column = blockIdx.x * kMatrixTile + x;
  float sum = 0;
  for (unsigned start = 0; start < n; start += kMatrixTile) {
    a_tile[y][x] = row < n && start + x < n ? a[row * n + start + x] : 0;
    b_tile[y][x] = column < n && start + y < n ? b[(start + y) * n + column] : 0;
    __syncthreads();
    for (unsigned k = 0; k < kMatrixTile; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  if (row < n && column < n) c[row * n + column] = sum;
}

__global__ void histogram(const unsigned* __restrict__ values, unsigned count, unsigned* __restrict__ bins) {
  __shared__ unsigned counts[kBins];
  counts[threadIdx.x] = 0;
  __syncthreads();
  for (unsigned i = blockIdx.x * kBins + threadIdx.x; i < count; i += gridDim.x * kBins) {
    atomicAdd(&counts[values[i] >> 24], 1);
  }
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

__global__ void stencil(const float* __restrict__ before, float* __restrict__ after, unsigned width, unsigned height,
                        float rate) {
  unsigned x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height) return;
  auto at = [&](unsigned x, unsigned y) { return before[y * width + x]; };
  float centre = at(x, y);
  float around = at(max(x, 1u) - 1, y) + at(min(x + 1, width - 1), y) + at(x, max(y, 1u) - 1) +
                 at(x, min(y + 1, height - 1));
  after[y * width + x] = centre + rate * (around - 4 * centre);
}

__global__ void nbody(const float4* __restrict__ bodies, unsigned count, float4* __restrict__ velocities,
                      float4* __restrict__ moved, float dt, float softening) {
  __shared__ float4 tile[kBodyTile];
  auto body = [&](unsigned i) { return i < count ? bodies[i] : float4{}; };
  unsigned id = blockIdx.x * kBodyTile + threadIdx.x;
  float4 own = body(id);
  float3 acceleration{};
  for (unsigned start = 0; start < count; start += kBodyTile) {
    tile[threadIdx.x] = body(start + threadIdx.x);
    __syncthreads();
    for (unsigned k = 0; k < kBodyTile; ++k) {
      float4 other = tile[k];
      float3 apart{other.x - own.x, other.y - own.y, other.z - own.z};
      float closeness = rsqrtf(apart.x * apart.x + apart.y * apart.y + apart.z * apart.z + softening);
      float pull = other.w * closeness * closeness * closeness;
      acceleration = {acceleration.x + apart.x * pull, acceleration.y + apart.y * pull, acceleration.z + apart.z * pull};
    }
    __syncthreads();
  }
  if (id >= count) return;
  float4 velocity = velocities[id];
  velocity = {velocity.x + acceleration.x * dt, velocity.y + acceleration.y * dt, velocity.z + acceleration.z * dt, 0};
  velocities[id] = velocity;
  moved[id] = {own.x + velocity.x * dt, own.y + velocity.y * dt, own.z + velocity.z * dt, own.w};
}

#ifndef __CUDACC_RTC__

unsigned groups(unsigned threads, unsigned size) { return (threads + size - 1) / size; }

double matmul_ms(unsigned n) {
  DeviceArray<float> a(n * n), b(n * n), c(n * n);
  fill_random(a.data, n * n);
  fill_random(b.data, n * n);
  dim3 grid(groups(n, kMatrixTile), groups(n, kMatrixTile)), block(kMatrixTile, kMatrixTile);
  return device_ms([] {}, [&] { matmul<<<grid, block>>>(a.data, b.data, c.data, n); });
}

double histogram_ms(unsigned count) {
  DeviceArray<unsigned> values(count), bins(kBins);
  fill_random(values.data, count);
  auto clear = [&] { CHECK(cudaMemsetAsync(bins.data, 0, kBins * sizeof(unsigned))); };
  unsigned grid = groups(count / kValuesPerThread, kBins);
  return device_ms(clear, [&] { histogram<<<grid, kBins>>>(values.data, count, bins.data); });
}

double stencil_ms(unsigned n) {
  DeviceArray<float> before(n * n), after(n * n);
  fill_random(before.data, n * n);
  dim3 grid(groups(n, 32), groups(n, 8)), block(32, 8);
  return device_ms([] {}, [&] { stencil<<<grid, block>>>(before.data, after.data, n, n, 0.2f); });
}

double nbody_ms(unsigned count) {
  DeviceArray<float4> bodies(count), velocities(count), moved(count);
  fill_random(reinterpret_cast<float*>(bodies.data), 4 * count);
  auto clear = [&] { CHECK(cudaMemsetAsync(velocities.data, 0, count * sizeof(float4))); };
  return device_ms(clear, [&] {
    nbody<<<groups(count, kBodyTile), kBodyTile>>>(bodies.data, count, velocities.data, moved.data, 1.0f / count, 0.01f);
  });
}

std::optional<double> measure(const std::string& name) {
  auto parts = split(name, '/');
  if (parts.size() != 3 || parts[0] != "kernel") return std::nullopt;
  unsigned size = std::stoul(parts[2]);
  std::optional<double> ms;
  if (parts[1] == "matmul") ms = matmul_ms(size);
  if (parts[1] == "histogram") ms = histogram_ms(size);
  if (parts[1] == "stencil") ms = stencil_ms(size);
  if (parts[1] == "nbody") ms = nbody_ms(size);
  CHECK(cudaGetLastError());
  return ms;
}

#endif
