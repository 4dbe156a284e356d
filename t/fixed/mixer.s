# Two threads race to mix into one word all that real CPUs disagree on. Prints the word's 8 bytes.
        .include "t/fixed/elf.inc"
        .set WORD_AT, DATA
        .set FINISHED, DATA + 8
        .set THREAD_FLAGS, 0x50f00

        .macro mix value
        mov r8, [WORD_AT]
        rol r8, 7
        add r8, \value
        mov [WORD_AT], r8
        .endm

        .macro mix_flags_of instruction:vararg
        \instruction
        pushfq
        pop r9
        mix r9
        .endm

        mov eax, 56                             # clone
        mov edi, THREAD_FLAGS
        mov esi, DATA + DATA_BYTES
        syscall
        mov r15, rax
        mov ebp, 20000
round:  rdtsc
        mix rax
        rdrand rbx
        or rbx, 1
        mix_flags_of imul rax, rbx
        xor edx, edx
        mix_flags_of div rbx
        mix_flags_of shl r8, 9
        mix_flags_of bsf rcx, rbx
        cvtsi2ss xmm0, ebx
        rcpps xmm1, xmm0
        mulss xmm0, xmm0
        rsqrtss xmm0, xmm0
        addss xmm0, xmm1
        movd eax, xmm0
        mix rax
        push rbx
        fild dword ptr [rsp]
        fsincos
        fpatan
        fstp qword ptr [rsp]
        pop rax
        mix rax
        mov eax, ebp
        and eax, 7
        cpuid
        mix rcx
        mix rdx
        dec ebp
        jnz round

        test r15, r15
        jnz wait
        mov byte ptr [FINISHED], 1
        mov eax, 60                             # exit
        syscall
wait:   cmp byte ptr [FINISHED], 0
        je wait
        mov eax, 1                              # write
        mov edi, 1
        mov esi, WORD_AT
        mov edx, 8
        syscall
        mov eax, 231                            # exit_group
        xor edi, edi
        syscall
end:
