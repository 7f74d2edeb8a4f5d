# A boot sector that stands in for Linux. It enters long mode, enables AVX-512, loads a memory image
# from the first disk, and starts the static program in it. It answers the few system calls that
# glibc needs. There are no exception handlers, so any fault stops the emulator.
#
# machine.py defines IMAGE and SECTORS, which place the image, and PROGRAM, its ELF header.

PML4 = 0x1000
PDPT = 0x2000
PAGE_DIRECTORY = 0x3000
HEAP = 0x2000000
CONSOLE = 0xe9                  # Bochs prints what is written to this port
DISK = 0x1f0                    # the first ATA channel

.code16
.globl _start
_start:
  cli
  xor %ax, %ax
  mov %ax, %ds
  mov %ax, %es
  mov $0x7c00, %sp
  in $0x92, %al                 # enable address line 20
  or $2, %al
  out %al, $0x92

  # Map the first gigabyte to itself, in pages of 2 MB.
  mov $PML4, %di
  mov $0x1800, %cx
  xor %ax, %ax
  rep stosw
  movl $PDPT + 3, PML4          # present and writable
  movl $PAGE_DIRECTORY + 3, PDPT
  mov $PAGE_DIRECTORY, %di
  mov $0x83, %eax               # present, writable and large
  mov $512, %cx
map_page:
  mov %eax, (%di)
  add $0x200000, %eax
  add $8, %di
  loop map_page
  mov $PML4, %eax
  mov %eax, %cr3

  mov $0x40620, %eax            # PAE, OSFXSR, OSXMMEXCPT and OSXSAVE
  mov %eax, %cr4
  mov $0xc0000080, %ecx         # EFER: long mode and `syscall`
  rdmsr
  or $0x101, %eax
  wrmsr
  lgdt gdt_pointer
  mov $0x80000023, %eax         # paging, protection and the floating-point unit
  mov %eax, %cr0
  ljmp $8, $long_mode

.code64
long_mode:
  mov $16, %eax
  mov %eax, %ds
  mov %eax, %es
  mov %eax, %ss

  # Enable whichever of the x87, SSE, AVX and AVX-512 registers the processor has.
  fninit
  mov $13, %eax
  xor %ecx, %ecx
  cpuid
  and $0xe7, %eax
  xor %ecx, %ecx
  xor %edx, %edx
  xsetbv

  mov $0xc0000081, %ecx         # STAR: the code segment of system calls
  xor %eax, %eax
  mov $8, %edx
  wrmsr
  inc %ecx                      # LSTAR: their entry point
  mov $system_call, %eax
  xor %edx, %edx
  wrmsr

  mov $IMAGE, %edi
  xor %ebx, %ebx                # the sector's number
read_sector:
  mov $DISK + 2, %edx
  mov $1, %al                   # one sector
  out %al, %dx
  inc %edx
  mov %bl, %al                  # the three bytes of its number
  out %al, %dx
  inc %edx
  mov %bh, %al
  out %al, %dx
  inc %edx
  mov $0, %al
  out %al, %dx
  inc %edx
  mov $0xe0, %al                # the first drive, with linear addresses
  out %al, %dx
  inc %edx
  mov $0x20, %al                # READ SECTORS
  out %al, %dx
wait_for_data:
  in %dx, %al
  test $8, %al
  jz wait_for_data
  mov $DISK, %edx
  mov $256, %ecx
  rep insw
  inc %ebx
  cmp $SECTORS, %ebx
  jb read_sector

  mov $2, %al                   # STX marks the start of the program's output
  out %al, $CONSOLE
  mov $IMAGE, %esp
  xor %edx, %edx
  jmp *PROGRAM + 24             # e_entry

# The call's number is in %eax, and the return address in %rcx.
system_call:
  cmp $1, %eax
  je write
  cmp $10, %eax                 # mprotect
  je succeed
  cmp $12, %eax
  je brk
  cmp $158, %eax
  je arch_prctl
  cmp $231, %eax
  je exit_group
  mov $-38, %rax                # ENOSYS
  jmp *%rcx
succeed:
  xor %eax, %eax
  jmp *%rcx

write:                          # every file is the console
  mov %rcx, %r11
  mov %rdx, %rcx
  mov %rdx, %rax
  mov $CONSOLE, %edx
  rep outsb
  sub %rax, %rsi
  mov %rax, %rdx
  jmp *%r11

brk:                            # grants any request; a request of zero asks where the heap starts
  mov %rdi, %rax
  test %rax, %rax
  jnz 1f
  mov $HEAP, %eax
1:
  jmp *%rcx

arch_prctl:                     # taken to be ARCH_SET_FS, for thread-local storage
  mov %rcx, %r11
  mov %rdx, saved_rdx           # not on the stack, whose red zone the caller may be using
  mov $0xc0000100, %ecx
  mov %esi, %eax
  xor %edx, %edx
  wrmsr
  mov saved_rdx, %rdx
  xor %eax, %eax
  jmp *%r11

exit_group:
  mov $3, %al                   # ETX ends the output, and the status follows it as one byte
  out %al, $CONSOLE
  mov %edi, %eax
  out %al, $CONSOLE
  mov $shutdown, %esi           # Bochs quits when this word is written to this port
  mov $8, %ecx
  mov $0x8900, %edx
  rep outsb
  hlt

shutdown:
  .ascii "Shutdown"
saved_rdx:
  .quad 0
gdt:                            # null, 64-bit code, and data
  .quad 0, 0x00af9a000000ffff, 0x00cf92000000ffff
gdt_pointer:
  .word 23
  .long gdt

.org 510
  .word 0xaa55
