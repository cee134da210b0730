/* Each loop runs twice, cold and then warm, and prints the cycles of both passes.
   The loops are in assembly, as gcc -O2 lays them out, so that any compiler builds the same ones. */
#include "support.h"

#define KIB 1024
#define CONFIG_LD ".insn r 0x7b, 3, 0, x0, a3, a4\n"
#define REPEAT(count, body) ".rept " #count "\n" body ".endr\n"
#define UNTIL_END(step, body) "1:\n" body "addi a0, a0, " #step "\n bne a0, a1, 1b\n"

/* a0 and a1 are the ends of a buffer, a2 is another, and a3 and a4 make a config_ld. */
typedef long Loop(void *start, void *end, void *other, uint64_t rs1, uint64_t rs2);
#define LOOP(name, body) \
  Loop name; \
  __asm__(".text\n .balign 64\n" #name ": rdcycle t6\n" body "rdcycle t5\n sub a0, t5, t6\n ret\n")

LOOP(empty, "");
LOOP(back_to_back, REPEAT(256, CONFIG_LD));
LOOP(fresh_constants, REPEAT(128, "lui a3, 0x7f001\n slli a3, a3, 32\n addi a3, a3, 0x101\n"
                                  "lui a4, 0x123\n addi a4, a4, 0x456\n" CONFIG_LD));
LOOP(counted, UNTIL_END(1, CONFIG_LD));
LOOP(from_table, UNTIL_END(16, "ld a3, 0(a0)\n ld a4, 8(a0)\n" CONFIG_LD));
LOOP(idle_fence, REPEAT(64, "fence\n"));
LOOP(config_and_fence, REPEAT(32, CONFIG_LD "fence\n"));
LOOP(alu, UNTIL_END(1, "add a5, a5, a0\n"));
LOOP(dot_product, "1: lb a3, 0(a0)\n lb a4, 0(a2)\n addi a0, a0, 1\n addi a2, a2, 1\n"
                  "mulw a3, a3, a4\n addw a5, a5, a3\n bne a0, a1, 1b\n");
/* Through volatile pointers, which keep gcc from calling memcpy. */
LOOP(byte_copy, "1: lbu a3, 0(a0)\n addi a2, a2, 1\n addi a0, a0, 1\n andi a3, a3, 0xff\n"
                "sb a3, -1(a2)\n bne a0, a1, 1b\n");
LOOP(load_lines, UNTIL_END(64, "ld a5, 0(a0)\n"));
LOOP(store_lines, UNTIL_END(64, "sd a5, 0(a0)\n"));

#define BUFFER __attribute__((aligned(64)))
#define CONFIG (FLOAT_ONE | DIM << 16 | 1 << 8 | 1)
#define TIMES_4(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
BUFFER uint64_t table[] = {TIMES_4(TIMES_4(TIMES_4(TIMES_4(CONFIG, DIM))))};
BUFFER char left[KIB], right[KIB], from[2 * KIB], to[2 * KIB];
BUFFER char small[8 * KIB], large[3][48 * KIB], shared[8 * KIB];

static void measure(Loop *loop, void *start, long bytes, void *other) {
  long passes[2];
  for (int pass = 0; pass < 2; pass++) {
    fence();
    passes[pass] = loop(start, (char *)start + bytes, other, CONFIG, DIM);
  }
  print_number(passes[0]);
  print_number(passes[1]);
}

int main(void) {
  measure(empty, 0, 0, 0);
  measure(back_to_back, 0, 0, 0);
  measure(fresh_constants, 0, 0, 0);
  measure(counted, 0, 256, 0);
  measure(from_table, table, sizeof table, 0);
  measure(idle_fence, 0, 0, 0);
  measure(config_and_fence, 0, 0, 0);
  measure(alu, 0, 1000, 0);
  measure(dot_product, left, sizeof left, right);
  measure(byte_copy, from, sizeof from, to);
  measure(load_lines, small, sizeof small, 0);
  measure(load_lines, large[0], sizeof large[0], 0);
  measure(store_lines, large[1], sizeof large[1], 0);
  measure(load_lines, large[2], sizeof large[2], 0);
  config_ld(DIM);
  for (unsigned long at = 0; at < sizeof shared; at += DIM * DIM) mvin(shared + at, at / DIM);
  measure(load_lines, shared, sizeof shared, 0);
  return 0;
}
