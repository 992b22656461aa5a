/* A small model with a little of everything that FMI 2 and 3 offer, and with faults that can be switched on.
 *
 *     tau der(x) = u - x,   y = x + direct u
 *
 * x drops to zero when it passes `ceiling`, and `ticks` counts time events `period` apart. Each typed output
 * repeats its input, and the array b is gains * a. Only the functions that a master needs are defined.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef FMI3
#include "fmi3Functions.h"
#define FMI(name) fmi3##name
typedef fmi3Instance Handle;
#define VALUE_COUNT , size_t value_count
#else
#include "fmi2Functions.h"
#define FMI(name) fmi2##name
typedef fmi2Component Handle;
#define VALUE_COUNT
#endif
#define STATUS FMI(Status)

enum { TIME, X, SLOPE, U, Y, TAU, DIRECT, CEILING, PERIOD, INDICATOR, RESOURCE, QUIRK, DROPS, TICKS, TEXT,
       LENGTH, SIZE, GAINS, A, B, INSTANCES, TYPED = 30, REFERENCES = 60, LONGEST_ARRAY = 8 };
enum { NONE, DISCARDS, ONLY_MILLISECONDS, HANGS, TERMINATES, STARTS_AT_INPUT, STALLS, CRASHES, CRASHES_AT_START,
       HANGS_AT_START, CRASHES_AT_END, HANGS_AT_END };

typedef struct {
    long double values[REFERENCES][LONGEST_ARRAY]; /* wide enough for every type */
    int uses_event_mode, is_initialising, has_terminated, is_continuous;
    void *environment, *logger;
} Probe;

#define V(reference) (probe->values[reference][0])
#define PROBE Probe *probe = handle

#ifdef WITHOUT_GLOBALS
#define instantiations (int){0}
#else
static int instantiations; /* global state, as many FMUs have */
#endif

/* The C library has a function of this name too. */
double step(double x, double u, double decay) { return u + (x - u) * decay; }

static int fail(Probe *probe, const char *message) {
#ifdef FMI3
    ((fmi3LogMessageCallback)probe->logger)(probe->environment, fmi3Error, "logStatusError", message);
#else
    ((fmi2CallbackLogger)probe->logger)(probe->environment, "probe", fmi2Error, "logStatusError", "%s", message);
#endif
    return 3;
}

static Probe *create(const char *resources, void *environment, void *logger) {
    Probe *probe = calloc(1, sizeof *probe);
    char path[4096];
    snprintf(path, sizeof path, "%s/number.txt", resources);
    FILE *file = fopen(path, "r");
    if (file && fscanf(file, "%Lf", &V(RESOURCE))) fclose(file);
    V(TAU) = 1, V(CEILING) = 1e9, V(SIZE) = 2, V(INSTANCES) = ++instantiations;
    for (int i = 0; i < LONGEST_ARRAY; i++) probe->values[GAINS][i] = 1;
    probe->environment = environment, probe->logger = logger;
    return probe;
}

static long double value_of(Probe *probe, unsigned reference, int i) {
    if (probe->is_initialising && V(QUIRK) == STARTS_AT_INPUT) V(X) = V(U);
    if (reference == SLOPE) return (V(U) - V(X)) / V(TAU);
    if (reference == Y) return V(X) + V(DIRECT) * V(U);
    if (reference == B) return probe->values[GAINS][i] * probe->values[A][i];
    return probe->values[reference >= TYPED ? reference & ~1u : reference][i];
}

static int size_of(Probe *probe, unsigned reference) { return reference >= GAINS && reference <= B ? V(SIZE) : 1; }

static int is_forbidden_jump(Probe *probe, unsigned reference, double value) {
#ifdef REFUSES_JUMPS
    return reference == U && probe->is_continuous && fabsl(value - V(U)) > 0.5;
#else
    return 0;
#endif
}

#define ACCESSORS(Type)                                                                                          \
    STATUS FMI(Get##Type)(Handle handle, const FMI(ValueReference) vr[], size_t n, FMI(Type) out[] VALUE_COUNT) { \
        for (size_t k = 0; k < n; k++)                                                                           \
            for (int i = 0; i < size_of(handle, vr[k]); i++) *out++ = value_of(handle, vr[k], i);                \
        return 0;                                                                                                \
    }                                                                                                            \
    STATUS FMI(Set##Type)(Handle handle, const FMI(ValueReference) vr[], size_t n, const FMI(Type) in[] VALUE_COUNT) { \
        PROBE;                                                                                                   \
        if (is_forbidden_jump(probe, vr[0], *in)) return 3;                                                      \
        for (size_t k = 0; k < n; k++)                                                                           \
            for (int i = 0; i < size_of(probe, vr[k]); i++) probe->values[vr[k]][i] = *in++;                     \
        return 0;                                                                                                \
    }

ACCESSORS(Boolean)

STATUS FMI(SetString)(Handle handle, const FMI(ValueReference) vr[], size_t n, const FMI(String) in[] VALUE_COUNT) {
    PROBE;
    V(LENGTH) = strlen(in[0]);
    return 0;
}

static double next_tick(Probe *probe) { return V(PERIOD) ? (double)(V(TICKS) + 1) * (double)V(PERIOD) : INFINITY; }

static void handle_events(Probe *probe) {
    if (V(X) > V(CEILING)) V(X) = 0, V(DROPS)++;
    if (V(TIME) >= next_tick(probe) - 1e-12) V(TICKS)++;
    probe->has_terminated = V(QUIRK) == TERMINATES && V(TICKS) >= 1;
}

static void misbehave(Probe *probe, int crashes, int hangs) {
    if (V(QUIRK) == crashes) abort();
    if (V(QUIRK) == hangs) fclose(fopen("hanging", "w"));
    while (V(QUIRK) == hangs) sleep(1);
}

/* Returns a status. */
static int advance(Probe *probe, double time, double length) {
    if (time >= 0.005 && V(QUIRK) == DISCARDS) return 2;
    if (time >= 0.005) misbehave(probe, CRASHES, HANGS);
    if (V(QUIRK) == ONLY_MILLISECONDS && length != 1e-3) return fail(probe, "The step must be exactly 1 ms.");
    if (fabs(time - (double)V(TIME)) > 1e-9) return fail(probe, "The step does not start where the last one ended.");
    V(X) = step(V(X), V(U), exp(-length / (double)V(TAU)));
    V(TIME) = time + length;
    return 0;
}

STATUS FMI(ExitInitializationMode)(Handle handle) {
    PROBE;
    misbehave(probe, CRASHES_AT_START, HANGS_AT_START);
    value_of(probe, X, 0);
    return probe->is_initialising = 0;
}

STATUS FMI(Terminate)(Handle handle) { return 0; }
STATUS FMI(SetDebugLogging)(Handle handle, FMI(Boolean) on, size_t n, const FMI(String) categories[]) { return 0; }
void FMI(FreeInstance)(Handle handle) { misbehave(handle, CRASHES_AT_END, HANGS_AT_END); free(handle); }
STATUS FMI(EnterEventMode)(Handle handle) { PROBE; probe->is_continuous = 0; return 0; }
STATUS FMI(EnterContinuousTimeMode)(Handle handle) { PROBE; probe->is_continuous = 1; return 0; }
STATUS FMI(SetTime)(Handle handle, double time) { PROBE; V(TIME) = time; return 0; }
STATUS FMI(SetContinuousStates)(Handle handle, const double x[], size_t n) { PROBE; V(X) = *x; return 0; }
STATUS FMI(GetContinuousStates)(Handle handle, double x[], size_t n) { PROBE; *x = V(X); return 0; }
STATUS FMI(GetEventIndicators)(Handle handle, double z[], size_t n) { PROBE; *z = V(X) - V(CEILING); return 0; }

#ifdef WITH_UNUSED_THREAD_KEY /* as in OpenModelica 1.12 */
unsigned mmc_thread_data_key;
#endif

#ifdef CRASHES_WHEN_LOADED
__attribute__((constructor)) static void load(void) { abort(); }
#endif

#ifdef WITH_TRAPS /* what FMUs declare, and then get wrong */
#define TRAP(name) void name##_trap(void) __asm__(#name); void name##_trap(void) { abort(); }
TRAP(fmi2GetFMUstate) TRAP(fmi2SetFMUstate) TRAP(fmi2GetDirectionalDerivative) TRAP(fmi2Reset)
TRAP(fmi3GetFMUState) TRAP(fmi3SetFMUState) TRAP(fmi3GetDirectionalDerivative) TRAP(fmi3Reset)
#endif

#ifdef SAVES_STATE
#ifdef FMI3
#define STATE(verb) fmi3##verb##FMUState
#else
#define STATE(verb) fmi2##verb##FMUstate
#endif
STATUS STATE(Get)(Handle handle, void **state) { *state = memcpy(malloc(sizeof(Probe)), handle, sizeof(Probe)); return 0; }
STATUS STATE(Set)(Handle handle, void *state) { memcpy(handle, state, sizeof(Probe)); return 0; }
STATUS STATE(Free)(Handle handle, void **state) { free(*state); return 0; }
#endif

static int derivatives(Probe *probe, double *slope) {
    *slope = value_of(probe, SLOPE, 0);
    return V(TIME) > 0.005 && V(QUIRK) == DISCARDS ? 2 : 0;
}

#ifdef FMI3

ACCESSORS(Float64) ACCESSORS(Float32) ACCESSORS(Int8) ACCESSORS(UInt8) ACCESSORS(Int16) ACCESSORS(UInt16)
ACCESSORS(Int32) ACCESSORS(UInt32) ACCESSORS(Int64) ACCESSORS(UInt64)

Handle fmi3InstantiateModelExchange(fmi3String name, fmi3String token, fmi3String resources, bool visible,
                                    bool logging, void *environment, fmi3LogMessageCallback logger) {
    return create(resources, environment, logger);
}

Handle fmi3InstantiateCoSimulation(fmi3String name, fmi3String token, fmi3String resources, bool visible,
                                   bool logging, bool event_mode, bool early_return, const fmi3ValueReference vr[],
                                   size_t n, void *environment, fmi3LogMessageCallback logger,
                                   fmi3IntermediateUpdateCallback update) {
    Probe *probe = create(resources, environment, logger);
    probe->uses_event_mode = event_mode && early_return;
    return probe;
}

STATUS fmi3EnterInitializationMode(Handle handle, bool has_tolerance, double tolerance, double start, bool has_stop,
                                   double stop) {
    PROBE;
    V(TIME) = start, probe->is_initialising = 1;
    return 0;
}

STATUS fmi3EnterConfigurationMode(Handle handle) { return 0; }
STATUS fmi3ExitConfigurationMode(Handle handle) { return 0; }
STATUS fmi3EnterStepMode(Handle handle) { PROBE; probe->is_continuous = 1; return 0; }
STATUS fmi3GetContinuousStateDerivatives(Handle handle, double slope[], size_t n) { return derivatives(handle, slope); }

STATUS fmi3UpdateDiscreteStates(Handle handle, bool *again, bool *terminate, bool *nominals, bool *states,
                                bool *has_next, double *next) {
    PROBE;
    handle_events(probe);
    *again = *nominals = false, *states = true, *terminate = probe->has_terminated;
    *has_next = V(PERIOD) != 0, *next = next_tick(probe);
    return 0;
}

/* Returns early at each time event, and leaves the event to the master. */
STATUS fmi3DoStep(Handle handle, double time, double length, bool no_rollback, bool *event, bool *terminate,
                  bool *early, double *reached) {
    PROBE;
    const bool stalls = time >= 0.005 && V(QUIRK) == STALLS;
    *early = stalls || (probe->uses_event_mode && next_tick(probe) < time + length - 1e-12);
#ifdef ONLY_ANNOUNCES
    *early = *event = *terminate = false;
    return advance(probe, time, length);
#endif
    const int status = advance(probe, time, stalls ? 0 : *early ? next_tick(probe) - time : length);
    if (!probe->uses_event_mode) handle_events(probe);
    *event = V(TIME) >= next_tick(probe) - 1e-12 || V(X) > V(CEILING);
    *terminate = probe->has_terminated, *reached = V(TIME);
    return status;
}

#else

ACCESSORS(Real) ACCESSORS(Integer)

Handle fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String uri,
                       const fmi2CallbackFunctions *callbacks, int visible, int logging) {
    char path[4096], *end = path;
    for (uri += strlen("file://"); *uri && end < path + sizeof path - 1; end++) {
        *end = *uri;
        uri += *uri == '%' && sscanf(uri + 1, "%2hhx", (unsigned char *)end) ? 3 : 1;
    }
    *end = 0;
    return create(path, callbacks->componentEnvironment, callbacks->logger);
}

STATUS fmi2SetupExperiment(Handle handle, int has_tolerance, double tolerance, double start, int has_stop, double stop) {
    PROBE;
    V(TIME) = start;
#ifdef LOADS_DEFAULTS_IN_SETUP
    V(TAU) = 1, V(X) = 0;
#endif
    return 0;
}

STATUS fmi2EnterInitializationMode(Handle handle) {
    PROBE;
#ifdef LOADS_DEFAULTS_IN_INITIALISATION
    V(TAU) = 1;
#endif
#ifdef WARNS
    ((fmi2CallbackLogger)probe->logger)(probe->environment, "probe", fmi2Warning, "logStatusWarning", WARNS);
#endif
    probe->is_initialising = 1;
    return 0;
}

STATUS fmi2GetDerivatives(Handle handle, double slope[], size_t n) { return derivatives(handle, slope); }

STATUS fmi2NewDiscreteStates(Handle handle, fmi2EventInfo *info) {
    PROBE;
    handle_events(probe);
    *info = (fmi2EventInfo){0, probe->has_terminated, 0, 1, V(PERIOD) != 0, next_tick(probe)};
    return 0;
}

#ifndef LACKS_DO_STEP
STATUS fmi2DoStep(Handle handle, double time, double length, int no_rollback) {
    PROBE;
    const int status = advance(probe, time, length);
    handle_events(probe);
    return probe->has_terminated ? fmi2Discard : status;
}
#endif

STATUS fmi2GetBooleanStatus(Handle handle, fmi2StatusKind kind, int *value) { PROBE; *value = probe->has_terminated; return 0; }
STATUS fmi2GetRealStatus(Handle handle, fmi2StatusKind kind, double *value) { PROBE; *value = V(TIME); return 0; }

#endif
