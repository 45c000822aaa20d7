/* Stands in for rocprofiler-sdk: a CPU, and GPUs with render nodes 129 and 128, in that order. It is HSA too. */
#include "fake_privilege.h"
#include "rocprofiler_abi.h"
#include "strict.h"

typedef int (*set_config_fn)(id, id);
typedef void (*on_start_fn)(id, id, set_config_fn, void *);

static const struct {
  const char *name, *expression;
  int flags, instances;
} COUNTERS[] = {{"SQ_WAVES", "", 0, 32},
                {"GRBM_COUNT", "", 0, 1},
                {"GPU_UTIL", "100*reduce(SQ_WAVES,max)/reduce(GRBM_COUNT,max)", IS_DERIVED, 1},
                {"CU_NUM", "", IS_CONSTANT, 1},
                {"TCC_HIT", "", 0, 16},
                {"HITS_EACH", "reduce(TCC_HIT,sum)/CU_NUM", IS_DERIVED, 1}};
enum { COUNTER_COUNT = 6, FIRST_COUNTER = 50, FIRST_AGENT = 70, FIRST_CONTEXT = 90 };

static struct context {
  id agent;
  on_start_fn on_start;
  void *data;
  int is_active, is_starting;
  struct config *config;
} contexts[2];

struct config {
  int is_live;
  id agent;
  unsigned counters;
};

static int context_count, is_configuring, is_configured, is_finalised;
/* The library knows of HSA only if that starts after it is configured, or if it can join late. */
static int hsa_is_running, hsa_is_loaded;
static void *tool;

/* A bit for each agent that is locked, which lasts as long as the process. */
int rocprofiler_locked;
int rocprofiler_registrations, rocprofiler_configs_live, rocprofiler_deferred_starts;
/* What each instance has counted, times the agent's number. */
long rocprofiler_events = 10;
/* Once the test sets it to 1, a read sets it to 2 and does not return until it is 0. */
int rocprofiler_hold;

static struct context *context_of(id context) {
  REQUIRE(!LOAD(is_finalised) && context.handle - FIRST_CONTEXT < (uint64_t)context_count);
  return &contexts[context.handle - FIRST_CONTEXT];
}

static void finalise(void) {
  FIELD(void (*)(void *), tool, TOOL_FINALISE)(FIELD(void *, tool, TOOL_DATA));
  STORE(is_finalised, 1);
}

int rocprofiler_force_configure(void *(*configure)(uint32_t, const char *, uint32_t, void *)) {
  ADD(rocprofiler_registrations, 1);
  if (is_configured || asked("another_tool")) return CONFIGURATION_LOCKED;
  uint64_t client[CLIENT_SIZE / 8] = {CLIENT_SIZE};
  tool = configure(10000, "1.0.0", 0, client);
  REQUIRE(FIELD(size_t, tool, 0) == TOOL_SIZE && *FIELD(const char *, client, CLIENT_NAME));
  is_configuring = 1;
  REQUIRE(FIELD(int (*)(void *, void *), tool, TOOL_INITIALISE)(NULL, FIELD(void *, tool, TOOL_DATA)) == 0);
  is_configuring = 0, is_configured = 1;
  if (asked("joins_late")) hsa_is_loaded = hsa_is_running;
  atexit(finalise);
  return SUCCESS;
}

const char *rocprofiler_get_status_string(int status) { return status ? "a rocprofiler error" : NULL; }

int rocprofiler_query_available_agents(int version, int (*list)(int, const void **, size_t, void *), size_t size,
                                       void *data) {
  REQUIRE(version == AGENT_VERSION && size <= AGENT_SIZE);
  uint64_t agents[3][AGENT_SIZE / 8];
  memset(agents, 0xee, sizeof agents);
  for (int i = 0; i < 3; i++) {
    FIELD(uint64_t, agents[i], AGENT_ID) = FIRST_AGENT + i;
    FIELD(int, agents[i], AGENT_TYPE) = i ? AGENT_GPU : AGENT_CPU;
    FIELD(uint32_t, agents[i], AGENT_RENDER_MINOR) = 130 - i;
  }
  return list(version, (const void *[]){agents[0], agents[1], agents[2]}, 3, data);
}

int rocprofiler_iterate_agent_supported_counters(id agent, int (*list)(id, id *, size_t, void *), void *data) {
  REQUIRE(agent.handle == FIRST_AGENT + 1 || agent.handle == FIRST_AGENT + 2);
  id ids[COUNTER_COUNT];
  for (int i = 0; i < COUNTER_COUNT; i++) ids[i].handle = FIRST_COUNTER + i;
  return list(agent, ids, COUNTER_COUNT, data);
}

int rocprofiler_query_counter_info(id counter, int version, void *info) {
  REQUIRE(version == COUNTER_INFO_VERSION && counter.handle - FIRST_COUNTER < COUNTER_COUNT);
  memset(info, 0, INFO_SIZE);
  FIELD(const char *, info, INFO_NAME) = COUNTERS[counter.handle - FIRST_COUNTER].name;
  FIELD(const char *, info, INFO_DESCRIPTION) = "one of AMD's";
  FIELD(const char *, info, INFO_EXPRESSION) = COUNTERS[counter.handle - FIRST_COUNTER].expression;
  /* The other bits of the byte are padding. */
  FIELD(uint8_t, info, INFO_FLAGS) = 0xf0 | COUNTERS[counter.handle - FIRST_COUNTER].flags;
  return SUCCESS;
}

int rocprofiler_query_record_counter_id(uint64_t instance, id *counter) {
  counter->handle = instance >> 48;
  return SUCCESS;
}

int rocprofiler_create_context(id *context) {
  REQUIRE(is_configuring && context->handle == 0 && context_count < 2);
  context->handle = FIRST_CONTEXT + context_count++;
  return SUCCESS;
}

int rocprofiler_configure_device_counting_service(id context, id buffer, id agent, on_start_fn on_start, void *data) {
  REQUIRE(is_configuring && !buffer.handle && agent.handle != FIRST_AGENT && !context_of(context)->on_start);
  *context_of(context) = (struct context){.agent = agent, .on_start = on_start, .data = data};
  /* Without the privilege the lock is refused, and the caller is not told. */
  if (!asked("unprivileged")) rocprofiler_locked |= 1 << (agent.handle - FIRST_AGENT);
  return SUCCESS;
}

int rocprofiler_create_counter_config(id agent, id *counters, size_t count, id *out) {
  REQUIRE(!is_finalised && out->handle == 0 && count > 0);
  if (count > 3) return EXCEEDS_HARDWARE_LIMIT;
  struct config *config = malloc(sizeof *config);
  *config = (struct config){1, agent, 0};
  while (count--) config->counters |= 1u << (counters[count].handle - FIRST_COUNTER);
  out->handle = (uintptr_t)config;
  ADD(rocprofiler_configs_live, 1);
  return SUCCESS;
}

int rocprofiler_destroy_counter_config(id handle) {
  struct config *config = (struct config *)handle.handle;
  REQUIRE(!is_finalised && config->is_live-- && contexts[0].config != config && contexts[1].config != config);
  ADD(rocprofiler_configs_live, -1);
  return SUCCESS;
}

static int set_config(id handle, id config) {
  struct context *context = context_of(handle);
  context->config = (struct config *)config.handle;
  REQUIRE(context->is_starting && context->config->is_live);
  REQUIRE(context->config->agent.handle == context->agent.handle);
  return SUCCESS;
}

static void begin(struct context *context) {
  context->is_starting = 1;
  context->on_start((id){FIRST_CONTEXT + (context - contexts)}, context->agent, set_config, context->data);
  context->is_starting = 0;
}

/* What the program's first HIP call does. */
void fake_hsa_init(void) {
  for (struct context *context = contexts; context < contexts + context_count; context++)
    if (LOAD(context->is_active)) begin(context);
  STORE(hsa_is_running, 1);
  STORE(hsa_is_loaded, is_configured);
}

int hsa_system_get_info(int attribute, uint16_t *value) {
  enum { VERSION_MAJOR = 0, NOT_INITIALIZED = 0x100b };
  REQUIRE(attribute == VERSION_MAJOR);
  return LOAD(hsa_is_running) ? *value = 1, SUCCESS : NOT_INITIALIZED;
}

/* As in the real library, a context is active even if its start fails. */
int rocprofiler_start_context(id handle) {
  struct context *context = context_of(handle);
  REQUIRE(!context->is_active);
  STORE(context->is_active, 1);
  if (!LOAD(hsa_is_loaded)) {
    ADD(rocprofiler_deferred_starts, 1);
    return HSA_NOT_LOADED;
  }

  begin(context);
  return SUCCESS;
}

int rocprofiler_stop_context(id handle) {
  struct context *context = context_of(handle);
  REQUIRE(context->is_active--);
  context->config = NULL;
  return SUCCESS;
}

int rocprofiler_sample_device_counting_service(id handle, uint64_t data, int flags, char *records, size_t *count) {
  struct context *context = context_of(handle);
  REQUIRE(context->is_active && flags == 0 && data == 0 && records);
  if (!LOAD(hsa_is_loaded)) return HSA_NOT_LOADED;
  if (LOAD(rocprofiler_hold)) STORE(rocprofiler_hold, 2);
  while (LOAD(rocprofiler_hold)) usleep(500);
  size_t room = *count;
  *count = 0;
  for (uint64_t counter = COUNTER_COUNT; counter--;) {
    for (int i = 0; context->config->counters >> counter & 1 && i < COUNTERS[counter].instances; i++) {
      if (*count == room) return OUT_OF_RESOURCES;
      char *record = memset(records + RECORD_SIZE * (*count)++, 0, RECORD_SIZE);
      FIELD(uint64_t, record, RECORD_INSTANCE) = (FIRST_COUNTER + counter) << 48 | i;
      /* Odd instances count one more than the mean, and even ones one fewer. */
      int spread = COUNTERS[counter].instances == 1 ? 0 : i % 2 * 2 - 1;
      FIELD(double, record, RECORD_VALUE) =
          LOAD(rocprofiler_events) * (int)(context->agent.handle - FIRST_AGENT) + spread;
    }
  }
  return SUCCESS;
}
