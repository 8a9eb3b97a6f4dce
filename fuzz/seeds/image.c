// The source of corpus/image/small, which has one of each thing that offsim reads in an image:
//
//   gcc -Os -shared -fPIC -nostartfiles -fno-asynchronous-unwind-tables -fno-ident \
//     -Wl,-z,noseparate-code,-z,max-page-size=16,-z,common-page-size=16,--build-id=none \
//     -Wl,--no-as-needed image.c -lm -o ../corpus/image/small
//
// stack-size-made-constants-writable is the same with -Wl,-z,stack-size=8388608.

int puts(const char *);
int omp_get_team_num(void);
int omp_get_num_teams(void);
__attribute__((weak)) int optional(void);

int counter = 1;
int zeroed[4];
const int constant = 2;
int *const relocated = &counter;

__attribute__((visibility("hidden"), noinline)) int helper(void) { return puts("kernel"); }

void kernel(int *out) { *out = helper() + omp_get_team_num() + omp_get_num_teams() + optional(); }
