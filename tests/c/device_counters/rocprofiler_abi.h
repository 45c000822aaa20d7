/* The binary interface of rocprofiler-sdk 1.0, as far as the stand-in needs it. No package has
 * AMD's headers, so structs are given by their offsets. */
#include <stddef.h>
#include <stdint.h>

typedef struct {
  uint64_t handle;
} id;

enum {
  SUCCESS = 0,
  CONTEXT_NOT_FOUND = 2,
  CONTEXT_NOT_STARTED = 11,
  CONFIGURATION_LOCKED = 16,
  HSA_NOT_LOADED = 22,
  OUT_OF_RESOURCES = 29,
  EXCEEDS_HARDWARE_LIMIT = 38,
  PERMISSION_DENIED = 40,
};
enum { AGENT_VERSION = 1, AGENT_CPU = 1, AGENT_GPU = 2, COUNTER_INFO_VERSION = 1 };
enum { AGENT_SIZE = 312, AGENT_ID = 8, AGENT_TYPE = 16, AGENT_RENDER_MINOR = 116 };
enum {
  INFO_SIZE = 48,
  INFO_NAME = 8,
  INFO_DESCRIPTION = 16,
  INFO_EXPRESSION = 32,
  INFO_FLAGS = 40,
  IS_CONSTANT = 1,
  IS_DERIVED = 2
};
enum { RECORD_SIZE = 40, RECORD_INSTANCE = 0, RECORD_VALUE = 8 };
enum { CLIENT_SIZE = 24, CLIENT_NAME = 8 };
enum { TOOL_SIZE = 32, TOOL_INITIALISE = 8, TOOL_FINALISE = 16, TOOL_DATA = 24 };

#define FIELD(type, base, offset) (*(__typeof__(type) *)((char *)(base) + (offset)))
