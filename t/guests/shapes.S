// The hardest data for a loader: it is also valid code.
.macro pattern
    rdtsc
    ret
    cpuid
    ret
    rdrand %rax
    ret
    rdtscp
    ret
    nop
.endm

.macro begin name
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro giving name, address
    begin \name
    lea \address(%rip), %rax
    ret
    end \name
.endm

    .text
begin jumped_over
    jmp 2f
1:  pattern
2:  lea 1b(%rip), %rax
    ret
end jumped_over

    .globl jumped_over_unsized
jumped_over_unsized:
    jmp 2f
1:  pattern
2:  lea 1b(%rip), %rax
    ret

begin called_over
    call 1f
    pattern
1:  pop %rax
    ret
end called_over

giving typed_table, table
    .type table, @object
table:
    pattern
    .size table, . - table

giving labelled_table, label
label:
    pattern

giving unnamed_table, 1f
1:  pattern

begin after_noreturn
    lea 1f(%rip), %rax
    test %rax, %rax
    jz 2f
    ret
2:  call abort@PLT
1:  pattern
end after_noreturn

begin from_middle
    lea 1f+8(%rip), %rax
    sub $8, %rax
    ret
end from_middle
1:  pattern

begin from_end
    lea 1f(%rip), %rax
    sub $16, %rax
    ret
end from_end
    pattern
1:  int3

begin through_data
    mov address(%rip), %rax
    ret
end through_data
.Lpointed_at:
    pattern

giving template, template_code
template_code:
    pattern

    .data
    .balign 8
address:
    .quad .Lpointed_at

    .section .note.GNU-stack, "", @progbits
