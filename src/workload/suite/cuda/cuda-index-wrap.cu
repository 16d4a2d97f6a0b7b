// With no weights, the index of the last one wraps to 2^32 - 1.
__global__ void couple(const unsigned* count, const float* weights, float2* field) {
  float weight = weights[*count - 1];
  field[threadIdx.x].x *= weight;
  field[threadIdx.x].y *= weight;
}
