/* Switches stacks on x86-64; host.h declares these. Boost.Context and ucontext do the same, but also switch the
 * floating-point mode, and leave by a jump that upsets the prediction of later returns. A kernel with barriers switches
 * once for each thread at each, so that would be most of its time. */
    .text

/* A stopped stack holds, from its pointer up: r15, r14, r13, r12, rbx, rbp and the address to go on at. */
    .globl cpu_switch_stack
    .hidden cpu_switch_stack
    .type cpu_switch_stack, @function
    .p2align 4
cpu_switch_stack:
    push %rbp
    push %rbx
    push %r12
    push %r13
    push %r14
    push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    mov %edx, %eax
    pop %r15
    pop %r14
    pop %r13
    pop %r12
    pop %rbx
    pop %rbp
    ret
    .size cpu_switch_stack, . - cpu_switch_stack

    .globl cpu_prepare_stack
    .hidden cpu_prepare_stack
    .type cpu_prepare_stack, @function
cpu_prepare_stack:
    lea -56(%rdi), %rax
    mov %rsi, 24(%rax)
    mov %rdx, 32(%rax)
    movq $0, 40(%rax)
    lea start(%rip), %rcx
    mov %rcx, 48(%rax)
    ret
    .size cpu_prepare_stack, . - cpu_prepare_stack

    .type start, @function
start:
    .cfi_startproc
    .cfi_undefined %rip /* backtraces end here */
    mov %rbx, %rdi
    call *%r12
    ud2
    .cfi_endproc
    .size start, . - start

    .section .note.GNU-stack, "", @progbits
