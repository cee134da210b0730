# Loads one row of zeros, and fences.
  .globl main
main:
  li a1, 0x0001001000000000
  .insn r 0x7b, 3, 2, x0, x0, a1
  fence
  li a0, 0
  ret
