/* Varied scalar programs. -DPROGRAM=name picks one, which runs twice and prints both times. */
#include "support.h"

#define WORK(name) __attribute__((noipa, unused)) static long name(void)
#define EACH(i, n) for (int i = 0; i < (n); i++)
enum { N = 512 };

static uint32_t seed = 1;
static inline uint32_t next(void) { seed ^= seed << 13; seed ^= seed >> 17; return seed ^= seed << 5; }
float x[N], y[N], z[N];
double u[N], v[N];
int words[2 * N], sorted[N], counts[256];
int8_t bytes[4 * N], out[4 * N];
long large[6144];

static inline float root(float a) { __asm__("fsqrt.s %0, %0" : "+f"(a)); return a; }
static inline int nearest(float a) { int n; __asm__("fcvt.w.s %0, %1, rne" : "=r"(n) : "f"(a)); return n; }
static inline int clamp(int n) { return n > 127 ? 127 : n < -128 ? -128 : n; }
__attribute__((noipa, unused)) static float exponential(float a) {
  if (a < -80) return 0;
  int n = nearest(a * 1.442695f);
  float r = a - n * 0.6931472f;
  union { int bits; float value; } power = {(n + 127) << 23};
  return power.value * (1 + r * (1 + r * (0.5f + r * (0.1666667f + r * 0.0416667f))));
}

WORK(softmax) {
  EACH(row, 6) {
    float *in = x + 64 * row, *to = z + 64 * row, top = in[0], sum = 0;
    EACH(i, 64) if (in[i] > top) top = in[i];
    EACH(i, 64) sum += to[i] = exponential(in[i] - top);
    EACH(i, 64) to[i] /= sum;
  }
  return z[5] * 1e6f;
}
WORK(layernorm) {
  EACH(row, 16) {
    float *in = x + 32 * row, mean = 0, variance = 0;
    EACH(i, 32) mean += in[i];
    mean /= 32;
    EACH(i, 32) variance += (in[i] - mean) * (in[i] - mean);
    float scale = 1 / root(variance / 32 + 1e-5f);
    EACH(i, 32) z[32 * row + i] = (in[i] - mean) * scale * y[i] + y[32 + i];
  }
  return z[7] * 1000;
}
WORK(quantise) {
  EACH(i, N) out[i] = clamp(nearest(x[i] * 41.5f) + 3);
  EACH(i, N) z[i] = (bytes[i] - 3) * 0.024f;
  return out[9];
}
WORK(conversions) {
  long sum = 0;
  EACH(i, N) { u[i] = x[i] * 3.7 + words[i]; z[i] = u[i]; sum += (long)u[i] + (int)y[i]; }
  return sum;
}
WORK(normalise) {
  EACH(i, 200) { float length = root(x[i] * x[i] + y[i] * y[i]); z[i] = x[i] / length; z[256 + i] = y[i] / length; }
  return z[3] * 1000;
}
WORK(doubles) {
  double sum = 0;
  EACH(i, N - 2) { v[i] = 0.25 * u[i] + 0.5 * u[i + 1] + 0.25 * u[i + 2]; sum += v[i] * v[i]; }
  EACH(i, 60) sum += u[i] / (v[i] + 9);
  return sum;
}
static void quicksort(int *a, int n) {
  if (n < 2) return;
  int pivot = a[n / 2], i = 0, j = n - 1;
  for (;; i++, j--) {
    while (a[i] < pivot) i++;
    while (a[j] > pivot) j--;
    if (i >= j) break;
    int kept = a[i]; a[i] = a[j]; a[j] = kept;
  }
  quicksort(a, i), quicksort(a + i, n - i);
}
WORK(sort) { EACH(i, 300) sorted[i] = next() >> 8; quicksort(sorted, 300); return sorted[100]; }
__attribute__((noipa)) static long fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
WORK(calls) { return fibonacci(14); }
WORK(histogram) {
  EACH(i, 4 * N) counts[bytes[i] & 7]++;
  EACH(i, 2 * N) out[i] = bytes[(uint8_t)bytes[i]];
  return counts[3];
}
WORK(store_then_load) {
  volatile int *a = sorted;
  EACH(i, N - 1) a[i + 1] = a[i] + words[i];
  volatile long sum = 0;
  for (volatile int i = 0; i < 600; i++) sum += words[i];
  return sum;
}
WORK(large_stores) { EACH(i, 6144) large[i] = i; EACH(i, 768) large[8 * i] += words[i]; return large[77]; }
WORK(int8_matmul) {
  EACH(i, 12) EACH(j, 12) {
    int sum = 0;
    EACH(k, 16) sum += bytes[16 * i + k] * bytes[512 + 12 * k + j];
    out[12 * i + j] = clamp(sum >> 8);
  }
  return out[5];
}
WORK(hashes) {
  uint64_t hash = 14695981039346656037ul, sum = 0;
  EACH(i, N) { hash = (hash ^ (uint8_t)bytes[i]) * 1099511628211ul; sum += words[i] % 10 + words[i] / (bytes[i] | 1); }
  return hash + sum;
}
WORK(machine) {
  long a = 1, b = 2;
  EACH(i, 1200) switch (bytes[i] & 7) {
    case 0: a += b; break;
    case 1: b ^= a << 3; break;
    case 2: a = a > b ? a - b : b - a; break;
    case 3: counts[a & 255] = b; break;
    case 4: b += counts[i & 255]; break;
    case 5: a *= 5; break;
    case 6: b >>= 1; break;
    default: a ^= i;
  }
  return a + b;
}

/* These seven were not used to write the model, but for one mechanism that `searches` showed. */
WORK(gelu) {
  EACH(i, 300) { float a = x[i], e = exponential(-1.5957691f * (a + 0.044715f * a * a * a)); z[i] = a / (1 + e); }
  return z[4] * 1000;
}
WORK(pooling) {
  EACH(row, 15) EACH(column, 15) {
    int best = -128;
    EACH(i, 3) EACH(j, 3) { int value = bytes[(2 * row + i) * 32 + 2 * column + j]; if (value > best) best = value; }
    out[15 * row + column] = best;
  }
  return out[8];
}
WORK(convolution) {
  EACH(row, 14) EACH(column, 14) {
    float sum = y[9];
    EACH(i, 3) EACH(j, 3) sum += x[(row + i) * 16 + column + j] * y[3 * i + j];
    z[14 * row + column] = sum > 0 ? sum : 0;
  }
  return z[6] * 1000;
}
WORK(searches) {
  long found = 0;
  EACH(i, N) sorted[i] = 7 * i;
  EACH(i, 200) {
    int low = 0, high = N, key = next() % (7 * N);
    while (low < high) { int middle = (low + high) / 2; if (sorted[middle] < key) low = middle + 1; else high = middle; }
    found += low;
  }
  return found;
}
WORK(transpose) {
  int *from = (int *)large, *to = from + 6144;
  EACH(i, 48) EACH(j, 64) to[96 * j + i] = from[128 * i + j] + 1;
  return to[9];
}
WORK(elimination) {
  EACH(i, 256) v[i] = u[i] + (i % 17 ? 0 : 40);
  EACH(k, 16) for (int i = k + 1; i < 16; i++) {
    double factor = v[16 * i + k] / v[17 * k];
    for (int j = k; j < 16; j++) v[16 * i + j] -= factor * v[16 * k + j];
  }
  return v[255];
}
WORK(residual_add) {
  EACH(i, 2 * N) out[i] = clamp(nearest(bytes[i] * 0.71f + bytes[2 * N + i] * 0.58f));
  return out[11];
}

int main(void) {
  EACH(i, N) { x[i] = (int)(next() % 8001 - 4000) * 0.001f; y[i] = next() % 1000 * 0.002f - 1; u[i] = x[i] * 1.1; }
  EACH(i, 2 * N) words[i] = (int)next() >> 12;
  EACH(i, 4 * N) bytes[i] = next() >> 9;
  long start = cycles(), first = PROGRAM(), middle = cycles(), second = PROGRAM(), end = cycles();
  print_number(middle - start), print_number(end - middle), print_number(first + 3 * second);
  return 0;
}
