/* How the peer, an ordinary Tracy client, is built: on loopback, with no broadcast and no sampling. */

#define RAW_TRACY
#define NDEBUG
#define TRACY_ENABLE
#define TRACY_ON_DEMAND
#define TRACY_NO_BROADCAST
#define TRACY_ONLY_LOCALHOST
#define TRACY_ONLY_IPV4
#define TRACY_NO_SYSTEM_TRACING
#define TRACY_NO_CALLSTACK
