/* Time the kernel, and compare its outputs with what is expected. */

struct output {
  const char *name;
  const unsigned long *actual, *expected;
  unsigned long words;
};

extern const struct output outputs[] __asm__("gs.outputs"); /* The last has no name. */
int call_kernel(void) __asm__("gs.call");
void write_text(const char *text, long length) __asm__("gs.write");
int check(void) __asm__("gs.main");

static void print(const char *text) {
  long length = 0;
  while (text[length]) length++;
  write_text(text, length);
}

static void print_number(long number) {
  char digits[24], *end = digits + sizeof digits, *first = end;
  unsigned long rest = number < 0 ? -(unsigned long)number : (unsigned long)number;
  do *--first = '0' + rest % 10; while (rest /= 10);
  if (number < 0) *--first = '-';
  write_text(first, end - first);
}

static inline long now(void) {
  long cycle;
  __asm__ volatile("rdcycle %0" : "=r"(cycle) : : "memory");
  return cycle;
}

static int differs(const struct output *output) {
  for (unsigned long word = 0; word < output->words; word++) {
    unsigned long wrong = output->actual[word] ^ output->expected[word], byte = 8 * word;
    if (!wrong) continue;
    for (; !(wrong & 0xff); wrong >>= 8) byte++;
    print("WRONG: ");
    print(output->name);
    print(" differs, first at byte ");
    print_number(byte);
    print("\n");
    return 1;
  }
  return 0;
}

int check(void) {
  long start = now();
  int status = call_kernel(), wrong = 0;
  long cycles = now() - start;
  if (status) {
    print("the kernel failed with status ");
    print_number(status);
    print(status == -2 ? ": an index is outside its table\n" : "\n");
    return 4;
  }
  for (const struct output *output = outputs; output->name; output++) wrong |= differs(output);
  print("kernel cycles: ");
  print_number(cycles);
  if (!outputs->name) print("\nnothing was checked: the kernel has no output\n");
  else print(wrong ? "\n" : "\nverified\n");
  return wrong;
}
