// What the baseline programs share: memory, random data, the clocks, and `main`.

#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#define CHECK(call)                                                        \
  do {                                                                     \
    if (int code = (call)) {                                               \
      std::fprintf(stderr, "line %d: error %d from %s\n", __LINE__, code, #call); \
      std::exit(1);                                                        \
    }                                                                      \
  } while (0)

constexpr int kWarmUps = 3;
constexpr int kRepeats = 15;

template <class T>
struct DeviceArray {
  T* data = nullptr;
  explicit DeviceArray(size_t count) { CHECK(cudaMalloc(&data, count * sizeof(T))); }
  DeviceArray(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data); }
};

template <class T>
__global__ void randomize(T* out, size_t count) {
  size_t i = blockIdx.x * size_t{blockDim.x} + threadIdx.x;
  if (i >= count) return;
  uint64_t bits = (i + 1) * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
  bits ^= bits >> 31;
  out[i] = std::is_integral_v<T> ? T(bits) : T(double(int64_t(bits)) * 0x1p-63);
}

unsigned blocks_for(size_t threads) { return unsigned((threads + 255) / 256); }

template <class T>
void fill_random(T* out, size_t count) {
  randomize<<<blocks_for(count), 256>>>(out, count);
  CHECK(cudaGetLastError());
}

// The median on the device's clock. `prepare` is queued outside the timed span.
template <class Prepare, class Work>
double device_ms(Prepare prepare, Work work) {
  cudaEvent_t start, stop;
  CHECK(cudaEventCreate(&start));
  CHECK(cudaEventCreate(&stop));
  std::vector<float> times;
  for (int run = 0; run < kWarmUps + kRepeats; ++run) {
    prepare();
    CHECK(cudaEventRecord(start));
    work();
    CHECK(cudaEventRecord(stop));
    CHECK(cudaEventSynchronize(stop));
    float ms;
    CHECK(cudaEventElapsedTime(&ms, start, stop));
    if (run >= kWarmUps) times.push_back(ms);
  }
  std::sort(times.begin(), times.end());
  return times[kRepeats / 2];
}

// The mean on the host's clock, with one sync at the end.
template <class Work>
double host_ms(int warm_ups, int repeats, Work work) {
  for (int run = 0; run < warm_ups; ++run) work(run);
  CHECK(cudaDeviceSynchronize());
  auto start = std::chrono::steady_clock::now();
  for (int run = 0; run < repeats; ++run) work(run);
  CHECK(cudaDeviceSynchronize());
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count() / repeats;
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

// The time of the row `name`, if the program knows it.
std::optional<double> measure(const std::string& name);

int main(int count, char** arguments) {
  const char* separator = "";
  std::printf("[");
  for (int i = 1; i < count; ++i) {
    if (auto ms = measure(arguments[i])) {
      std::printf("%s\n{\"name\": \"%s\", \"device\": \"baseline\", \"ms\": %.6f}", separator, arguments[i], *ms);
      separator = ",";
    }
  }
  std::printf("\n]\n");
}
