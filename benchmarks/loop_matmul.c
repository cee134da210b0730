/* C = A B through LOOP_WS, in the tiles that the vendor's library picks for this size. */
#include "support.h"

#define N 1024
enum { TILE_I = 5, TILE_J = 5, TILE_K = 51, TILES = N / DIM };
enum { LOOP_WS = 8, BOUNDS, ADDRESSES_AB, ADDRESSES_DC, STRIDES_AB, STRIDES_DC };
int8_t a[N][N] __attribute__((aligned(64))), b[N][N] __attribute__((aligned(64))),
    c[N][N] __attribute__((aligned(64)));

static uint64_t clipped(long start, long size) { return start + size > TILES ? TILES - start : size; }

/* With values from -1 to 1, whose sums seldom saturate. */
static void fill(void) {
  uint64_t state = 1;
  for (long i = 0; i < N * N; i += 8) {
    state = state * 6364136223846793005 + 1442695040888963407;
    uint64_t ones = state >> 5 & 0x0101010101010101, minus = (state >> 6 & ones) * 0xff;
    __builtin_memcpy(__builtin_assume_aligned((char *)a + i, 8), &(uint64_t){ones | minus}, 8);
    __builtin_memcpy(__builtin_assume_aligned((char *)b + i, 8), &ones, 8);
  }
}

static int is_right(long i, long j) {
  int sum = 0;
  for (long k = 0; k < N; k++) sum += a[i][k] * b[k][j];
  return c[i][j] == (sum > 127 ? 127 : sum < -128 ? -128 : sum);
}

int main(void) {
  fill();
  config_ex();
  config_st(N);
  for (uint64_t slot = 0; slot < 2; slot++)
    command(0, FLOAT_ONE | DIM << 16 | 1 << 8 | slot << 3 | 1, N);
  for (long i = 0; i < TILES; i += TILE_I)
    for (long j = 0; j < TILES; j += TILE_J)
      for (long k = 0; k < TILES; k += TILE_K) {
        command(BOUNDS, 0, clipped(k, TILE_K) << 32 | clipped(j, TILE_J) << 16 | clipped(i, TILE_I));
        command(ADDRESSES_AB, &a[i * DIM][k * DIM], &b[k * DIM][j * DIM]);
        command(ADDRESSES_DC, 0, k + TILE_K >= TILES ? &c[i * DIM][j * DIM] : 0);
        command(STRIDES_AB, N, N);
        command(STRIDES_DC, 0, N);
        command(LOOP_WS, k != 0, 0);
      }
  fence();
  for (long i = 0; i < N; i += 33)
    if (!is_right(i, i * 7 % N)) return 1;
  return 0;
}
