// Each thread's scratch memory. It is not on the stack, since a caller's thread may have a small
// one.
#include "threads.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_key_t key;

bool start_scratch(void) { return !pthread_key_create(&key, free); }

// Only the pages that a kernel touches take memory.
void *thread_scratch(void) {
    void *scratch = pthread_getspecific(key);
    if (scratch || posix_memalign(&scratch, 64, SCRATCH_BYTES))
        return scratch;
    if (!pthread_setspecific(key, scratch))
        return scratch;
    free(scratch);
    return NULL;
}
