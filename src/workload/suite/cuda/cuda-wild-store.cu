// On a card, this store costs the whole context.
__global__ void store(int* data, int is_wild) {
  int* target = is_wild ? (int*)0x100 : data;
  *target = 7;
}
