# Each comment says how many instructions have run after that line.
        .include "t/fixed/elf.inc"
        mov ecx, 1000                           # 1
1:      inc rbx
        add rbp, 3
        loop 1b                                 # 3001
        mov edi, DATA                           # 3002
        mov ecx, 10000                          # 3003
        rep stosb                               # 3004: one, however long
        mov eax, 39                             # 3005
        syscall                                 # 3006: getpid
        rdtsc                                   # 3007
        mov r12, rax                            # 3008
        mov eax, 231                            # 3009
        mov edi, 7                              # 3010
        syscall                                 # 3011: exit_group
end:
