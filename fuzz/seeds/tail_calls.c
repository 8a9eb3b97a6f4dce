// The source of corpus/tail_calls/small, built as image.c is.

void omp_target_free(void *, int);
int puts(const char *);

void release(void *block) { omp_target_free(block, 0); }

void forward(void *block) { release(block); }

void choose(void *block) { block ? forward(block) : (void)puts("none"); }

int caller(void *block) { return choose(block), 1; }
