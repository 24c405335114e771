/* As much of Linux as one thread of a test needs: memory, output, and reading the files of a tar archive.
 * Booting the real one would take the emulator minutes. A fault has no handler, and stops the machine. */
#include <elf.h>
#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum { PAGE = 4096, PAGES = MEMORY / PAGE, STACK_BYTES = 16 << 20, PRESENT = 3, FORBIDDEN = 2, FIRST_FILE = 3 };

struct file {
  char *bytes;
  long size, position;
};

static struct file files[256];
static long opened, *pages, first_free, next_free;

static void copy(void *to, const void *from, long count) {
  __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(count) : : "memory");
}

static void zero(void *to, long count) { __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(0) : "memory"); }

static long length(const char *text) { return *text ? 1 + length(text + 1) : 0; }

static long print(int port, const char *text, long count) {
  for (long at = 0; at < count; at++) __asm__ volatile("outb %0, %w1" : : "a"(text[at]), "d"(port));
  return count;
}

/* By its name alone. For no name, this gives the archive's end. */
static struct file find(const char *name) {
  for (const char *at = name; *at; at++)
    if (*at == '/') name = at + 1;
  char *header = (char *)ARCHIVE;
  while (*header) {
    long size = 0, same = 0;
    for (int digit = 0; digit < 11; digit++) size = size * 8 + header[124 + digit] - '0';
    while (name[same] && name[same] == header[same]) same++;
    if (name[same] == header[same]) return (struct file){header + 512, size, 0};
    header += 512 + (size + 511) / 512 * 512;
  }
  return (struct file){header, -1, 0};
}

static long read_at(struct file *file, void *to, long count, long position) {
  if (position >= file->size) return 0;
  if (count > file->size - position) count = file->size - position;
  copy(to, file->bytes + position, count);
  return count;
}

static long protect(long start, long bytes, long access) {
  for (long at = start; at < start + bytes; at += PAGE) {
    pages[at / PAGE] = access ? at | access : 0;
    __asm__ volatile("invlpg (%0)" : : "r"(at) : "memory");
  }
  return 0;
}

/* Zeroed memory at `start`, or if that is 0, at the next place with room. */
static long map(long start, long bytes) {
  const long count = (bytes + PAGE - 1) / PAGE;
  for (long run = 0, tried = 0; !start; tried++) {
    if (tried == 2 * PAGES) return -ENOMEM;
    if (next_free == PAGES) next_free = first_free, run = 0;
    run = pages[next_free++] ? 0 : run + 1;
    if (run == count) start = (next_free - count) * PAGE;
  }
  protect(start, bytes, PRESENT);
  zero((void *)start, count * PAGE);
  return start;
}

long system_call(long number, long *argument) {
  struct file *file = &files[argument[0] & 255];
  char *buffer = (char *)argument[1];
  long result = 0;
  switch (number) {
  case SYS_write: return print(0xE9, buffer, argument[2]);
  case SYS_writev:
    for (struct iovec *part = (void *)buffer; part < (struct iovec *)buffer + argument[2]; part++)
      result += print(0xE9, part->iov_base, part->iov_len);
    return result;
  case SYS_openat:
    result = FIRST_FILE + opened++ % (256 - FIRST_FILE);
    files[result] = find(buffer);
    return files[result].size < 0 ? -ENOENT : result;
  case SYS_read: return file->position += result = read_at(file, buffer, argument[2], file->position), result;
  case SYS_pread64: return read_at(file, buffer, argument[2], argument[3]);
  case SYS_newfstatat:
    if (*buffer) return -ENOENT;
    buffer = (char *)argument[2];
    /* fall through */
  case SYS_fstat:
    *(struct stat *)buffer = (struct stat){.st_ino = (long)file->bytes, .st_mode = S_IFREG, .st_size = file->size};
    return 0;
  case SYS_mmap:
    result = map(argument[3] & MAP_FIXED ? argument[0] : 0, argument[1]);
    if (result > 0 && !(argument[3] & MAP_ANONYMOUS)) read_at(&files[argument[4]], (void *)result, argument[1], argument[5]);
    if (result > 0 && argument[2] == PROT_NONE) protect(result, argument[1], FORBIDDEN);
    return result;
  case SYS_mprotect: return protect(argument[0], argument[1], argument[2] == PROT_NONE ? FORBIDDEN : PRESENT);
  case SYS_munmap: return protect(argument[0], argument[1], 0);
  case SYS_arch_prctl:
    if (argument[0] != 0x1002) return -EINVAL;
    __asm__ volatile("wrfsbase %0" : : "r"(buffer));
    return 0;
  case SYS_clock_gettime:
    /* A nanosecond is an instruction. */
    result = __builtin_ia32_rdtsc();
    *(struct timespec *)buffer = (struct timespec){result / 1000000000, result % 1000000000};
    return 0;
  case SYS_getrandom: return argument[1];
  case SYS_getpid: case SYS_gettid: case SYS_set_tid_address: return 1;
  case SYS_brk: case SYS_close: case SYS_futex: case SYS_poll: case SYS_rt_sigaction: case SYS_rt_sigprocmask: return 0;
  case SYS_clone: case SYS_clone3: return -EAGAIN;
  case SYS_exit_group:
    print(0xE9, argument[0] ? "\nexit: failure\n" : "\nexit: success\n", 15);
    return print(0x8900, "Shutdown", 8);
  default: return -ENOSYS;
  }
}

/* Starts the dynamic loader, which loads the program. The file `command` has the arguments and the environment. */
void start(long *directory) {
  pages = (long *)(((long)find("").bytes + 2 * PAGE) & -PAGE);
  next_free = first_free = (long)(pages + PAGES) / PAGE;
  zero(pages, PAGES * sizeof *pages);
  protect(PAGE, (first_free - 1) * PAGE, PRESENT);
  for (long table = 0; table < PAGES / 512; table++) directory[table] = (long)(pages + 512 * table) | PRESENT;
  __asm__ volatile("mov %%cr3, %%rax; mov %%rax, %%cr3" : : : "rax", "memory");

  const struct file loader = find("ld-linux-x86-64.so.2"), command = find("command");
  const Elf64_Ehdr *elf = (void *)loader.bytes;
  const Elf64_Phdr *segments = (void *)(loader.bytes + elf->e_phoff);
  const long base = map(0, 2 * loader.size);
  for (const Elf64_Phdr *segment = segments; segment < segments + elf->e_phnum; segment++)
    if (segment->p_type == PT_LOAD) copy((char *)base + segment->p_vaddr, loader.bytes + segment->p_offset, segment->p_filesz);

  long *stack = (long *)(map(0, STACK_BYTES) + STACK_BYTES - PAGE), *next = stack + 1;
  for (char *word = command.bytes; word < command.bytes + command.size; word += length(word) + 1) {
    if (!*word && !*stack) *stack = next - stack - 1;
    *next++ = *word ? (long)word : 0;
  }
  const long auxiliary[] = {AT_PHDR, base + elf->e_phoff, AT_PHNUM, elf->e_phnum, AT_ENTRY, base + elf->e_entry,
                            AT_PAGESZ, PAGE, AT_RANDOM, base};
  copy(next, auxiliary, sizeof auxiliary);
  __asm__ volatile("mov %0, %%rsp; jmp *%1" : : "r"(stack), "r"(base + elf->e_entry), "d"(0) : "memory");
}
