# Start-up in machine mode. There is no trap handler.
    .section .text.start, "ax"
    .globl _start
_start:
    li t0, (1 << 13) | (1 << 15)  # mstatus: turn on the FPU and the accelerator
    csrs mstatus, t0
    lla sp, stack_top
    call main

    .globl exit
exit:
    slli a0, a0, 1
    ori a0, a0, 1
    sd a0, tohost, t0
1:  j 1b

# long host_call(number, a, b, c): a system call that the host carries out
    .globl host_call
host_call:
    lla t1, request
    sd a0, 0(t1)
    sd a1, 8(t1)
    sd a2, 16(t1)
    sd a3, 24(t1)
    sd t1, tohost, t0
    lla t0, fromhost
1:  ld a0, 0(t0)
    beqz a0, 1b
    sd zero, 0(t0)
    ld a0, 0(t1)
    ret

    .section .tohost, "aw"
    .globl tohost, fromhost
    .balign 64
tohost: .dword 0
    .balign 64
fromhost: .dword 0
    .balign 64
request: .zero 64
