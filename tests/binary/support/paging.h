/* Sv39 for test programs. Memory keeps its addresses, and `map` adds 4 KiB pages in a window. */
#pragma once
#include "support.h"

enum { V = 1, R = 2, W = 4, X = 8, U = 16, A = 64, D = 128, ALL = V | R | W | X | A | D, PAGE = 4096 };
#define WINDOW ((volatile int8_t *)0x40000000)
#define PAGES(name, count) volatile int8_t name[(count) * PAGE] __attribute__((aligned(PAGE)))
#define set_csr(name, value) __asm__ volatile("csrw " #name ", %0" : : "r"(value) : "memory")
#define get_csr(name) ({ long value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })
#define set_status(bits) __asm__ volatile("csrs sstatus, %0" : : "r"(bits) : "memory")
#define sfence() __asm__ volatile("sfence.vma" : : : "memory")
#define flush() command(7, 0, 0)

volatile uint64_t root[512] __attribute__((aligned(PAGE))), middle[512] __attribute__((aligned(PAGE))),
    leaves[512] __attribute__((aligned(PAGE)));
volatile long cause, address;

static inline uint64_t entry(const volatile void *frame, int flags) { return (uint64_t)frame >> 2 | flags; }
static inline void map(int page, const volatile void *frame, int flags) { leaves[page] = entry(frame, flags); }

/* Notes the trap, and goes on after the instruction, or after the call that led to it. */
__attribute__((interrupt, aligned(4))) static void handler(void) {
  long caller = (long)__builtin_return_address(0), pc = get_csr(mepc);
  cause = get_csr(mcause), address = get_csr(mtval);
  set_csr(mepc, pc == address ? caller : pc + ((*(uint16_t *)pc & 3) == 3 ? 4 : 2));
}

static inline void turn_on_paging(void) {
  root[1] = entry(middle, V), middle[0] = entry(leaves, V), root[2] = entry((void *)0x80000000, ALL);
  set_csr(mtvec, handler);
  set_csr(mcounteren, -1l);
  set_csr(pmpaddr0, -1l);
  set_csr(pmpcfg0, 0x1f);
  set_csr(satp, 8ul << 60 | (uint64_t)root >> 12);
  sfence();
}

/* The supervisor may use user pages, as Gemmini's must be. */
static inline void become_supervisor(void) {
  __asm__ volatile("csrc mstatus, %0; csrs mstatus, %1; lla t0, 1f; csrw mepc, t0; mret; 1:"
                   : : "r"(3 << 11), "r"(1 << 11 | 1 << 18) : "t0", "memory");
}
