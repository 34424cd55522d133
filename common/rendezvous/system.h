/* The store's sockets and threads. Sockets are non-blocking, and closed on exec. */
#ifndef PENTAD_COMMON_RENDEZVOUS_SYSTEM_H
#define PENTAD_COMMON_RENDEZVOUS_SYSTEM_H

#include <pthread.h>
#include <stdint.h>

#include "common/clock.h"
#include "common/error.h"

enum { PT_GRACE_MS = 3000 }; /* how long the end of a job waits for ranks that may be gone */

/* These return a socket, or -1 with errno set. To listen, `address` may be NULL for all. */
int pt_socket_listen(const char *address, int port, struct pt_error *error);
int pt_socket_connect(const char *address, int port, struct pt_stopwatch *watch, int64_t deadline,
                      struct pt_error *error);

int pt_socket_port(int listener);

/* Raises the soft limit on open files to make room for this many sockets. */
int pt_socket_reserve(int count, struct pt_error *error);

/* The thread blocks all signals, which are the program's to handle. */
int pt_thread_start(pthread_t *thread, void *(*run)(void *), void *argument,
                    struct pt_error *error);

#endif
