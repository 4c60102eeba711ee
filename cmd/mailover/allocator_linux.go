package main

/*
#include <malloc.h>

static void return_large_blocks(void) {
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, 1 << 20);
#endif
}
*/
import "C"

// SQLite copies a message's content in C. Left to itself, glibc would go on
// holding blocks of that size, up to 32 MiB each, for every thread that has had one.
func init() { C.return_large_blocks() }
