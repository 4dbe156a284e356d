// Hand-written code, with no unwind tables and few sizes. Each function returns the counter.
.macro count
    rdtsc
    shl $32, %rdx
    or %rdx, %rax
    ret
.endm

    .text
    .globl plain, after_data, after_jump, by_table, untyped, only_pointed_at

    .type plain, @function
plain:
    count
    .size plain, . - plain

    .byte 0x48, 0xb8 // a sweep takes what follows for the immediate of a MOV
after_data:
    count

after_jump:
    jmp 1f
    .byte 0xe8
1:  count

by_table:
    lea 3f(%rip), %rcx
    movslq (%rcx, %rdi, 4), %rax
    add %rcx, %rax
    jmp *%rax
3:  .long 1f - 3b, 2f - 3b
1:  count
2:  count

untyped:
    nop
    count

    .ascii "some text"
.Lhidden:
    count

    .data
    .balign 8
only_pointed_at:
    .quad .Lhidden

    .section .note.GNU-stack, "", @progbits
