/* Machine-mode start-up and HTIF. A dot keeps a name apart from those of users' functions. */
    .section .text.start, "ax"
    .globl _start
_start:
    csrr t0, mhartid
1:  bnez t0, 1b
    lla t0, trapped
    csrw mtvec, t0
    li t0, (1 << 13) | (1 << 15)  /* mstatus: the FPU and the accelerator */
    csrs mstatus, t0
    csrwi fcsr, 0
    lla sp, gs.stack
    call gs.main
leave:
    slli a0, a0, 1
    ori a0, a0, 1
    sd a0, tohost, t0
2:  j 2b

    .balign 4
trapped:
    li a0, 5
    j leave

/* void gs.write(const char *text, long length) */
    .globl gs.write
gs.write:
    lla t1, request
    sd a0, 16(t1)
    sd a1, 24(t1)
    li t0, 64
    sd t0, 0(t1)
    li t0, 1
    sd t0, 8(t1)
    fence
    sd t1, tohost, t0
    lla t0, fromhost
3:  ld t1, 0(t0)
    beqz t1, 3b
    sd zero, 0(t0)
    fence
    ret

/* A compiler may call these even in freestanding code. */
    .weak memset, memcpy, memmove
memset:
    mv t0, a0
    add a2, a2, a0
4:  beq t0, a2, 6f
    sb a1, 0(t0)
    addi t0, t0, 1
    j 4b
memmove:
    bleu a0, a1, 7f
8:  beqz a2, 6f
    addi a2, a2, -1
    add t0, a1, a2
    lbu t1, 0(t0)
    add t0, a0, a2
    sb t1, 0(t0)
    j 8b
memcpy:
7:  mv t0, a0
    add a2, a2, a0
5:  beq t0, a2, 6f
    lbu t1, 0(a1)
    sb t1, 0(t0)
    addi a1, a1, 1
    addi t0, t0, 1
    j 5b
6:  ret

    .section .tohost, "aw"
    .globl tohost, fromhost
    .balign 64
tohost: .dword 0
    .size tohost, 8
    .balign 64
fromhost: .dword 0
    .size fromhost, 8
    .balign 64
request: .zero 64
