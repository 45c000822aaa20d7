/* Takes the place of some system calls in Tracy, and only there: its build renames them to these. */

#include <poll.h>
#include <sys/socket.h>

#pragma GCC visibility push(hidden)

static int listener = -1;
static int (*admit)(const void *context, int listener);
static const void *admit_context;

/* Before Tracy starts. */
void tracy_socket_prepare(int our_listener, int (*callback)(const void *, int), const void *context) {
  listener = our_listener;
  admit = callback;
  admit_context = context;
}

int tracy_socket_accept(int socket, struct sockaddr *peer, socklen_t *size) {
  return socket == listener ? admit(admit_context, socket) : accept(socket, peer, size);
}

/* With no viewer, Tracy would wake 100 times a second to see whether it should exit. */
int tracy_socket_poll(struct pollfd *requests, nfds_t count, int milliseconds) {
  return poll(requests, count, count == 1 && requests->fd == listener ? 500 : milliseconds);
}

/* A Tracy older than 0.15 cannot be given a socket, so it gets ours when it makes and binds its own. */
int tracy_socket_create(int family, int type, int protocol) {
  (void)family, (void)type, (void)protocol;
  return listener;
}

int tracy_socket_bind(int socket, const struct sockaddr *address, socklen_t size) {
  return socket == listener ? 0 : bind(socket, address, size);
}
