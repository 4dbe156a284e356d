# A whole executable, spelled out, so that no linker and no library has a say in its bytes.
        .intel_syntax noprefix
        .set BASE, 0x400000
        .set DATA, 0x500000
        .set DATA_BYTES, 0x10000

file:   .ascii "\177ELF\2\1\1"
        .zero 9
        .short 2, 62                            # an executable for x86-64
        .long 1
        .quad BASE + start - file, 64, 0        # the entry, the segments, no sections
        .long 0
        .short 64, 56, 2, 0, 0, 0
        .long 1, 5                              # a segment to read and execute
        .quad 0, BASE, BASE, end - file, end - file, 0x1000
        .long 1, 6                              # and one of zeros to read and write
        .quad 0, DATA, DATA, 0, DATA_BYTES, 0x1000
start:
