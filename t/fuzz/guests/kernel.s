# The least that loads as Linux, so that a whole recording of that kind of guest is a few pages.
        .intel_syntax noprefix
        .set BASE, 0x100000
        .set BUFFER, 0x7800

        .macro hypercall operation, first, second, third
        mov eax, 0xde7a
        mov edi, \operation
        mov esi, \first
        mov edx, \second
        mov r10d, \third
        syscall
        .endm

file:   .ascii "\177ELF\2\1\1"
        .zero 9
        .short 2, 62                            # an executable for x86-64
        .long 1
        .quad BASE + start - file, 64, 0        # the entry, the segment, no sections
        .long 0
        .short 64, 56, 1, 0, 0, 0
        .long 1, 7
        .quad 0, 0xffffffff80000000, BASE, end - file, end - file, 0x1000
start:  mov ecx, 0xc0000080                     # allow SYSCALL
        rdmsr
        or eax, 1
        wrmsr
        hypercall 0x100, 0, 0, 0                # the boot is over
        hypercall 0x101, BUFFER, 0, 0           # attach the disk
        mov ebx, 20
1:      in al, 0x71                             # the CMOS clock
        mov dx, 0x3f8
        out dx, al                              # the console
        rdtsc
        hypercall 0x103, BUFFER, 4, 0           # read
        hypercall 0x104, BUFFER, 4, 1           # write
        dec ebx
        jnz 1b
        hypercall 0x105, 0, 0, 0                # the end
end:
