/* Touches one counter and nothing else. With -DACCELERATE it has Accelerate's flags and clock. */

#include <stdint.h>

extern int64_t __total_bytes_allocated_local;

#ifdef ACCELERATE
uint32_t __cmd_line_flags;
double clock_gettime_elapsed_seconds(void) { return 0.0123; }
#endif

int main(int argc, char **argv) {
  (void)argc, (void)argv;
#ifdef ACCELERATE
  __cmd_line_flags = argc > 1 ? 1u << 19 : ~(1u << 19);
#endif
  __total_bytes_allocated_local += 8000;
}
