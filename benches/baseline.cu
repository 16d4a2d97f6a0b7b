// Times CUB, Thrust, cuFFT and the CUDA runtime on the rows of `isogpu bench` that are named as arguments,
// and prints them in the same JSON. compare.py builds and runs it.

#include <cufft.h>
#include <thrust/execution_policy.h>
#include <thrust/fill.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "harness.cuh"

constexpr size_t kFftPoints = size_t{1} << 26;

// Rearranges random keys as the prefix of a row's name says.
template <class Key>
void arrange(Key* keys, int count, const std::string& input) {
  std::vector<Key> host(count);
  CHECK(cudaMemcpy(host.data(), keys, count * sizeof(Key), cudaMemcpyDeviceToHost));
  if (input == "presorted" || input == "reversed") {
    std::sort(host.begin(), host.end());
    if (input == "reversed") std::reverse(host.begin(), host.end());
  } else {
    std::vector<Key> values(host.begin(), host.begin() + (input == "all-equal" ? 1 : input == "two-valued" ? 2 : 16));
    for (Key& key : host) key = values[uint64_t(key) % values.size()];
  }
  CHECK(cudaMemcpy(keys, host.data(), count * sizeof(Key), cudaMemcpyHostToDevice));
}

template <class Key>
double sort_ms(int count, bool with_values, const std::string& input = "") {
  DeviceArray<Key> unsorted(count), keys(count), sorted_keys(count);
  DeviceArray<uint32_t> values(with_values ? count : 1), sorted_values(with_values ? count : 1);
  fill_random(unsorted.data, count);
  if (!input.empty()) arrange(unsorted.data, count, input);
  fill_random(values.data, with_values ? count : 1);
  size_t scratch_bytes = 0;
  auto sort = [&](void* scratch) {
    CHECK(with_values ? cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys.data, sorted_keys.data,
                                                        values.data, sorted_values.data, count)
                      : cub::DeviceRadixSort::SortKeys(scratch, scratch_bytes, keys.data, sorted_keys.data, count));
  };
  sort(nullptr);
  DeviceArray<char> scratch(scratch_bytes);
  auto restore = [&] { CHECK(cudaMemcpyAsync(keys.data, unsorted.data, count * sizeof(Key), cudaMemcpyDeviceToDevice)); };
  return device_ms(restore, [&] { sort(scratch.data); });
}

template <class T>
double scan_ms(int count) {
  DeviceArray<T> given(count), numbers(count);
  fill_random(given.data, count);
  size_t scratch_bytes = 0;
  auto scan = [&](void* scratch) { CHECK(cub::DeviceScan::InclusiveSum(scratch, scratch_bytes, numbers.data, numbers.data, count)); };
  scan(nullptr);
  DeviceArray<char> scratch(scratch_bytes);
  auto restore = [&] { CHECK(cudaMemcpyAsync(numbers.data, given.data, count * sizeof(T), cudaMemcpyDeviceToDevice)); };
  return device_ms(restore, [&] { scan(scratch.data); });
}

template <class T>
double reduce_ms(int count) {
  DeviceArray<T> numbers(count), total(1);
  fill_random(numbers.data, count);
  size_t scratch_bytes = 0;
  auto reduce = [&](void* scratch) { CHECK(cub::DeviceReduce::Sum(scratch, scratch_bytes, numbers.data, total.data, count)); };
  reduce(nullptr);
  DeviceArray<char> scratch(scratch_bytes);
  return host_ms(3, 100, [&](int) {
    T sum;
    reduce(scratch.data);
    CHECK(cudaMemcpy(&sum, total.data, sizeof sum, cudaMemcpyDeviceToHost));
  });
}

void transform(cufftHandle plan, float2* in, float2* out, int sign) { CHECK(cufftExecC2C(plan, in, out, sign)); }
void transform(cufftHandle plan, double2* in, double2* out, int sign) { CHECK(cufftExecZ2Z(plan, in, out, sign)); }

template <class Complex>
__global__ void multiply(Complex* rows, const Complex* spectrum, unsigned length, unsigned count) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  Complex a = rows[i], b = spectrum[i % length];
  rows[i] = {a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x};
}

template <class Complex>
double fft_ms(std::vector<int> shape, bool convolve, bool single) {
  using Real = decltype(Complex::x);
  size_t points = 1;
  for (int length : shape) points *= length;
  size_t batch = single ? 1 : kFftPoints / points, count = batch * points;
  DeviceArray<Complex> in(count), out(count), spectrum(convolve ? points : 1);
  fill_random(reinterpret_cast<Real*>(in.data), 2 * count);
  fill_random(reinterpret_cast<Real*>(spectrum.data), convolve ? 2 * points : 2);
  cufftHandle plan;
  CHECK(cufftPlanMany(&plan, int(shape.size()), shape.data(), nullptr, 1, 0, nullptr, 1, 0,
                      sizeof(Real) == 4 ? CUFFT_C2C : CUFFT_Z2Z, int(batch)));
  double ms = device_ms([] {}, [&] {
    transform(plan, in.data, out.data, CUFFT_FORWARD);
    if (!convolve) return;
    multiply<<<blocks_for(count), 256>>>(out.data, spectrum.data, unsigned(points), unsigned(count));
    CHECK(cudaGetLastError());
    transform(plan, out.data, out.data, CUFFT_INVERSE);
  });
  CHECK(cufftDestroy(plan));
  return ms;
}

void forward(cufftHandle plan, float* in, float2* out) { CHECK(cufftExecR2C(plan, in, out)); }
void forward(cufftHandle plan, double* in, double2* out) { CHECK(cufftExecD2Z(plan, in, out)); }
void inverse(cufftHandle plan, float2* in, float* out) { CHECK(cufftExecC2R(plan, in, out)); }
void inverse(cufftHandle plan, double2* in, double* out) { CHECK(cufftExecZ2D(plan, in, out)); }

// cuFFT's inverse may overwrite its input, which isogpu's does not.
template <class Complex>
double real_fft_ms(std::vector<int> shape, const std::string& family) {
  using Real = decltype(Complex::x);
  size_t points = 1;
  for (int length : shape) points *= length;
  size_t batch = kFftPoints / points, half = points / shape.back() * (shape.back() / 2 + 1);
  DeviceArray<Real> in(batch * points), out(batch * points);
  DeviceArray<Complex> halves(batch * half), spectrum(half);
  fill_random(in.data, batch * points);
  fill_random(reinterpret_cast<Real*>(spectrum.data), 2 * half);
  cufftHandle there, back;
  bool single = sizeof(Real) == 4;
  CHECK(cufftPlanMany(&there, int(shape.size()), shape.data(), nullptr, 1, 0, nullptr, 1, 0, single ? CUFFT_R2C : CUFFT_D2Z, int(batch)));
  CHECK(cufftPlanMany(&back, int(shape.size()), shape.data(), nullptr, 1, 0, nullptr, 1, 0, single ? CUFFT_C2R : CUFFT_Z2D, int(batch)));
  auto prepare = [&] {
    if (family == "irfft") forward(there, in.data, halves.data);
  };
  double ms = device_ms(prepare, [&] {
    if (family != "irfft") forward(there, in.data, halves.data);
    if (family == "rconvolve")
      multiply<<<blocks_for(batch * half), 256>>>(halves.data, spectrum.data, unsigned(half), unsigned(batch * half));
    if (family != "rfft") inverse(back, halves.data, out.data);
  });
  CHECK(cufftDestroy(there));
  CHECK(cufftDestroy(back));
  return ms;
}

__global__ void increment(unsigned* data) { data[threadIdx.x] += 1; }

double round_trip_ms(size_t bytes) {
  std::vector<unsigned> host(bytes / 4);
  DeviceArray<unsigned> data(host.size());
  return host_ms(100, 2000, [&](int) {
    CHECK(cudaMemcpy(data.data, host.data(), bytes, cudaMemcpyHostToDevice));
    increment<<<1, host.size()>>>(data.data);
    CHECK(cudaMemcpy(host.data(), data.data, bytes, cudaMemcpyDeviceToHost));
  });
}

__global__ void store_one(float2* data, unsigned last) { data[last] = {1.0f, 2.0f}; }

double alloc_loop_ms() {
  constexpr unsigned kLengths[] = {154900, 280142, 406426, 428178};
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));
  // Otherwise the pool gives its memory back at each sync, which would flatter the comparison.
  cudaMemPool_t pool;
  uint64_t keep_all = UINT64_MAX;
  CHECK(cudaDeviceGetDefaultMemPool(&pool, 0));
  CHECK(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
  return host_ms(1000, 20000, [&](int round) {
    unsigned length = kLengths[round % 4];
    float2* data;
    CHECK(cudaMallocAsync(&data, length * sizeof(float2), stream));
    CHECK(cudaMemsetAsync(data, 0, length * sizeof(float2), stream));
    store_one<<<1, 1, 0, stream>>>(data, length - 1);
    CHECK(cudaGetLastError());
    CHECK(cudaFreeAsync(data, stream));
  });
}

double transfer_ms(size_t bytes, bool up, bool pinned) {
  std::vector<char> host(bytes);
  if (pinned) CHECK(cudaHostRegister(host.data(), bytes, cudaHostRegisterDefault));
  DeviceArray<char> device(bytes);
  fill_random(device.data, bytes);
  CHECK(cudaMemcpy(host.data(), device.data, bytes, cudaMemcpyDeviceToHost));
  double ms = host_ms(2, 10, [&](int) {
    CHECK(up ? cudaMemcpy(device.data, host.data(), bytes, cudaMemcpyHostToDevice)
             : cudaMemcpy(host.data(), device.data, bytes, cudaMemcpyDeviceToHost));
  });
  if (pinned) CHECK(cudaHostUnregister(host.data()));
  return ms;
}

template <class T>
double fill_ms(size_t count, T value) {
  DeviceArray<T> to(count);
  return device_ms([] {}, [&] { thrust::fill(thrust::cuda::par_nosync, to.data, to.data + count, value); });
}

double copy_ms(size_t bytes) {
  DeviceArray<char> from(bytes), to(bytes);
  fill_random(from.data, bytes);
  return device_ms([] {}, [&] { CHECK(cudaMemcpyAsync(to.data, from.data, bytes, cudaMemcpyDeviceToDevice)); });
}

std::optional<double> measure(const std::string& name) {
  auto parts = split(name, '/');
  if (name == "alloc-loop") return alloc_loop_ms();
  bool pinned = parts[0] == "pinned", single = parts[0] == "single";
  if (pinned || single) parts.erase(parts.begin());
  if (parts.size() == 2 && parts[0] == "round-trip") return round_trip_ms(std::stoull(parts[1]));
  if (parts.size() == 2 && (parts[0] == "upload" || parts[0] == "download"))
    return transfer_ms(std::stoull(parts[1]), parts[0] == "upload", pinned);
  if (parts.size() == 4 && parts[1] == "sort") return sort_ms<uint32_t>(std::stoi(parts[3]), false, parts[0]);
  if (parts.size() == 2 && parts[0] == "copy") return copy_ms(std::stoull(parts[1]));
  if (parts.size() != 3) return std::nullopt;
  const auto &family = parts[0], &type = parts[1], &size = parts[2];
  if (family == "fill" && type == "f32") return fill_ms(std::stoull(size), 1.5f);
  if (family == "fill" && type == "c64") return fill_ms(std::stoull(size), float2{1.5f, -2.0f});
  if (family == "sort" && (type == "u32" || type == "u32+u32")) return sort_ms<uint32_t>(std::stoi(size), type != "u32");
  if (family == "sort" && type == "u64") return sort_ms<uint64_t>(std::stoi(size), false);
  if (family == "sort" && (type == "f32" || type == "f32+u32")) return sort_ms<float>(std::stoi(size), type != "f32");
  if (family == "scan" && type == "u32") return scan_ms<uint32_t>(std::stoi(size));
  if (family == "scan") return type == "f32" ? scan_ms<float>(std::stoi(size)) : scan_ms<double>(std::stoi(size));
  if (family == "reduce") return type == "u32" ? reduce_ms<uint32_t>(std::stoi(size)) : reduce_ms<float>(std::stoi(size));
  std::vector<int> shape;
  for (const auto& length : split(size, 'x')) shape.push_back(std::stoi(length));
  if (family == "rfft" || family == "irfft" || family == "rconvolve")
    return type == "f32" ? real_fft_ms<float2>(shape, family) : real_fft_ms<double2>(shape, family);
  if (family == "fft" || family == "convolve")
    return (type == "f32" ? fft_ms<float2> : fft_ms<double2>)(shape, family == "convolve", single);
  return std::nullopt;
}
