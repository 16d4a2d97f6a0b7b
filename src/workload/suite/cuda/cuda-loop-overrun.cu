// The guard lets one thread too many through.
__global__ void fill(float2* data, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= count) data[i] = make_float2(1, 0);
}
