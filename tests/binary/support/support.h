/* The console, the clock and the accelerator, for test programs. */
#pragma once
#include <stdint.h>

void exit(int status) __attribute__((noreturn));
long host_call(long number, ...);

static inline void print(const char *text) {
  long length = 0;
  while (text[length]) length++;
  host_call(64, 1L, text, length);
}

/* In decimal, on a line of its own. */
static inline void print_number(long number) {
  char digits[24], *first = digits + sizeof digits;
  unsigned long rest = number < 0 ? -(unsigned long)number : number;
  *--first = 0;
  *--first = '\n';
  do *--first = '0' + rest % 10; while (rest /= 10);
  if (number < 0) *--first = '-';
  print(first);
}

static inline long cycles(void) {
  long now;
  __asm__ volatile("rdcycle %0" : "=r"(now) : : "memory");
  return now;
}

#define DIM 16
#define ACC(row) (0x80000000u | (row))
#define GARBAGE 0xffffffffu
#define FLOAT_ONE (0x3f800000ul << 32)
#define TILE(local) ((uint64_t)DIM << 48 | (uint64_t)DIM << 32 | (uint32_t)(local))

#define command(funct, rs1, rs2) \
  __asm__ volatile(".insn r 0x7b, 3, %2, x0, %0, %1" \
                   : : "r"((uint64_t)(rs1)), "r"((uint64_t)(rs2)), "i"(funct) : "memory")
#define fence() __asm__ volatile("fence" : : : "memory")

/* Weight-stationary, with strides of one row. */
#define config_ex() command(0, FLOAT_ONE | 1 << 16 | 1 << 2, 1ul << 48)
#define config_ld(stride) command(0, FLOAT_ONE | DIM << 16 | 1 << 8 | 1, stride)
#define config_st(stride) command(0, 2, FLOAT_ONE | (stride))
#define mvin(address, local) command(2, address, TILE(local))
#define mvout(address, local) command(3, address, TILE(local))
#define preload(b, c) command(6, TILE(b), TILE(c))
#define compute(a) command(4, TILE(a), TILE(GARBAGE))
