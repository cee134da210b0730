/* Scalar work of the kinds that surround a kernel. KIND chooses one, of 500M instructions or more. */
#include "support.h"

#define N 256
#define KEYS (1 << 16)
int8_t a[N][N], b[N][N], c[N][N];
float x[N][N], y[N][N], z[N][N];
uint32_t keys[KEYS];

static uint32_t next_random(void) {
  static uint32_t state = 1;
  return state = state * 1664525 + 1013904223;
}

/* The textbook's loops. They go down B's columns, so nearly every load of it misses L1. */
static void int8_matmul(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) a[i][j] = next_random() >> 24, b[i][j] = next_random() >> 24;
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      int sum = 0;
      for (int k = 0; k < N; k++) sum += a[i][k] * b[k][j];
      c[i][j] = sum >> 12;
    }
}

/* With B transposed. */
static void row_matmul(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) a[i][j] = next_random() >> 24, b[i][j] = next_random() >> 24;
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      int sum = 0;
      for (int k = 0; k < N; k++) sum += a[i][k] * b[j][k];
      c[i][j] = sum >> 12;
    }
}

static void float_matmul(void) {
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) x[i][j] = next_random() * 1e-9f, y[i][j] = next_random() * 1e-9f;
  for (int i = 0; i < N; i++)
    for (int j = 0; j < N; j++) {
      float sum = 0;
      for (int k = 0; k < N; k++) sum += x[i][k] * y[j][k];
      z[i][j] = sum;
    }
}

static void quicksort(uint32_t *low, uint32_t *high) {
  if (low >= high) return;
  uint32_t pivot = low[(high - low) / 2], *left = low, *right = high;
  while (left <= right) {
    while (*left < pivot) left++;
    while (*right > pivot) right--;
    if (left > right) break;
    uint32_t swapped = *left;
    *left++ = *right;
    *right-- = swapped;
  }
  quicksort(low, right);
  quicksort(left, high);
}

static void sort(void) {
  for (int round = 0; round < 12; round++) {
    for (int i = 0; i < KEYS; i++) keys[i] = next_random();
    quicksort(keys, keys + KEYS - 1);
  }
}

static void mix(void) {
  static int turn;
  void (*const parts[])(void) = {int8_matmul, float_matmul, sort};
  parts[turn++ % 3]();
}

int main(void) {
  /* An mvout stays unfenced, so that every load and store is checked against it. */
  static int8_t tile[DIM][DIM];
  config_ld(DIM);
  config_st(DIM);
  mvin(a, 0);
  fence();
  mvout(tile, 0);
  for (int round = 0; round < 6; round++) KIND();
  fence();
  return 0;
}
