/* The machine's ROM: from reset to 64-bit mode with AVX-512, and the entry of system calls. All runs in ring 0. */
#define TABLES 0x1000
#define STACK 0x90000

        .text
        .code16
rom:    lgdtl %cs:gdt_pointer - rom
        mov $0x33, %eax
        mov %eax, %cr0
        ljmpl $8, $protected

        .code32
protected:
        mov $24, %eax
        mov %eax, %ds
        mov %eax, %es
        mov %eax, %ss
        /* Bochs loads the archive into adjacent host memory, which it then hands out in the order of first use. */
        mov $ARCHIVE, %esi
1:      mov (%esi), %eax
        add $4096, %esi
        cmp $MEMORY, %esi
        jb 1b
        /* Large pages map the first gigabyte to itself. */
        movl $TABLES + 0x1003, TABLES
        movl $TABLES + 0x2003, TABLES + 0x1000
        mov $TABLES + 0x2000, %edi
        mov $0x83, %eax
1:      mov %eax, (%edi)
        add $8, %edi
        add $1 << 21, %eax
        cmp $1 << 30, %eax
        jb 1b
        mov $TABLES, %eax
        mov %eax, %cr3
        mov $0x50620, %eax /* CR4: XSAVE, FSGSBASE, SSE and PAE */
        mov %eax, %cr4
        .macro set_msr number, high, low
        mov $\number, %ecx
        mov $\high, %edx
        mov $\low, %eax
        wrmsr
        .endm
        set_msr 0xC0000080, 0, 0x101 /* long mode and syscall */
        set_msr 0xC0000081, 16, 0
        set_msr 0xC0000082, 0, entry
        xor %ecx, %ecx
        mov $0xE7, %eax /* the state of x87, SSE, AVX and AVX-512 */
        xsetbv
        mov $0x80010033, %eax
        mov %eax, %cr0
        ljmp $16, $long

        .code64
long:   mov $STACK, %esp
        fninit
        mov $TABLES + 0x2000, %edi
        call start

entry:  mov %rsp, STACK
        mov $STACK, %esp
        .irp register, rcx, r11, r9, r8, r10, rdx, rsi, rdi
        push %\register
        .endr
        mov %rax, %rdi
        mov %rsp, %rsi
        call system_call
        .irp register, rdi, rsi, rdx, r10, r8, r9, r11, rcx
        pop %\register
        .endr
        mov STACK, %rsp
        jmp *%rcx

gdt:    .quad 0, 0x00CF9B000000FFFF, 0x00AF9B000000FFFF, 0x00CF93000000FFFF
gdt_pointer:
        .word 31
        .long gdt

        .section .reset, "ax"
        .code16
        ljmp $0xF000, $0
        .balign 16
