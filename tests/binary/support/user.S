# Start-up as a Linux process: main(argc, argv).
    .text
    .globl _start
_start:
    ld a0, 0(sp)
    addi a1, sp, 8
    call main

    .globl exit
exit:
    li a7, 93
    ecall

# long host_call(number, ...): a system call with up to six arguments
    .globl host_call
host_call:
    mv a7, a0
    mv a0, a1
    mv a1, a2
    mv a2, a3
    mv a3, a4
    mv a4, a5
    mv a5, a6
    ecall
    ret
