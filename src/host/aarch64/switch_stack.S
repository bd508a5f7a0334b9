/* Switches stacks on AArch64; host.h declares these. Unlike ucontext, they leave the signal mask and the
 * floating-point mode alone, and so make no system call. */
    .text

/* A stopped stack holds, from its pointer up: x19 to x28, the frame pointer, the address to go on at, and d8 to d15. */
#define FRAME_BYTES 160

    .globl cpu_switch_stack
    .hidden cpu_switch_stack
    .type cpu_switch_stack, %function
    .p2align 4
cpu_switch_stack:
    stp x19, x20, [sp, -FRAME_BYTES]!
    stp x21, x22, [sp, 16]
    stp x23, x24, [sp, 32]
    stp x25, x26, [sp, 48]
    stp x27, x28, [sp, 64]
    stp x29, x30, [sp, 80]
    stp d8, d9, [sp, 96]
    stp d10, d11, [sp, 112]
    stp d12, d13, [sp, 128]
    stp d14, d15, [sp, 144]
    mov x3, sp
    str x3, [x0]
    mov sp, x1
    mov w0, w2
    ldp x21, x22, [sp, 16]
    ldp x23, x24, [sp, 32]
    ldp x25, x26, [sp, 48]
    ldp x27, x28, [sp, 64]
    ldp x29, x30, [sp, 80]
    ldp d8, d9, [sp, 96]
    ldp d10, d11, [sp, 112]
    ldp d12, d13, [sp, 128]
    ldp d14, d15, [sp, 144]
    ldp x19, x20, [sp], FRAME_BYTES
    ret
    .size cpu_switch_stack, . - cpu_switch_stack

    .globl cpu_prepare_stack
    .hidden cpu_prepare_stack
    .type cpu_prepare_stack, %function
cpu_prepare_stack:
    sub x0, x0, FRAME_BYTES
    stp x1, x2, [x0]
    adr x3, start
    stp xzr, x3, [x0, 80]
    ret
    .size cpu_prepare_stack, . - cpu_prepare_stack

    .type start, %function
start:
    .cfi_startproc
    .cfi_undefined x30 /* backtraces end here */
    mov x0, x20
    blr x19
    udf 0
    .cfi_endproc
    .size start, . - start

    .section .note.GNU-stack, "", %progbits
