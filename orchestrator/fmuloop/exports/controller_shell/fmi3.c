/* FMI 3 co-simulation on top of the sampler. Functions that are not here are generated, and refuse. */
#include "fmi3Functions.h"
#include "sampler.c"

static void log_error(Instance *instance, const char *message) {
    ((fmi3LogMessageCallback)instance->logger)(instance->environment, fmi3Error, "logStatusError", message);
}

const char *fmi3GetVersion(void) { return fmi3Version; }
fmi3Status fmi3SetDebugLogging(fmi3Instance c, fmi3Boolean on, size_t count, const fmi3String categories[]) {
    return fmi3OK;
}

fmi3Instance fmi3InstantiateCoSimulation(fmi3String name, fmi3String token, fmi3String resources, fmi3Boolean visible,
                                         fmi3Boolean logging, fmi3Boolean event_mode, fmi3Boolean early_return,
                                         const fmi3ValueReference intermediates[], size_t intermediate_count,
                                         fmi3InstanceEnvironment environment, fmi3LogMessageCallback logger,
                                         fmi3IntermediateUpdateCallback update) {
    return instantiate(name, token, (void (*)(void))logger, environment);
}

void fmi3FreeInstance(fmi3Instance c) { free(c); }

fmi3Status fmi3EnterInitializationMode(fmi3Instance c, fmi3Boolean has_tolerance, fmi3Float64 tolerance,
                                       fmi3Float64 start, fmi3Boolean has_stop, fmi3Float64 stop) {
    return set_start_time(c, start) ? ERROR : change_mode(c, INSTANTIATED, INITIALISING);
}

fmi3Status fmi3ExitInitializationMode(fmi3Instance c) { return change_mode(c, INITIALISING, STEPPING); }
fmi3Status fmi3Terminate(fmi3Instance c) { return change_mode(c, ((Instance *)c)->state.mode, ENDED); }
fmi3Status fmi3Reset(fmi3Instance c) { return reset(c); }

fmi3Status fmi3DoStep(fmi3Instance c, fmi3Float64 time, fmi3Float64 step, fmi3Boolean no_rollback, fmi3Boolean *event,
                      fmi3Boolean *terminate, fmi3Boolean *early_return, fmi3Float64 *reached) {
    const int status = do_step(c, time, step);
    *event = *terminate = *early_return = false;
    *reached = ((Instance *)c)->state.time;
    return status;
}

#define ACCESSORS(Name, TYPE, member)                                                                          \
    fmi3Status fmi3Get##Name(fmi3Instance c, const fmi3ValueReference vr[], size_t count, fmi3##Name values[], \
                             size_t value_count) {                                                             \
        if (value_count != count) return fail(c, "Every variable is a scalar.");                               \
        for (size_t i = 0; i < count; i++) {                                                                   \
            Value value;                                                                                       \
            if (get(c, vr[i], TYPE, &value)) return fmi3Error;                                                 \
            values[i] = value.member;                                                                          \
        }                                                                                                      \
        return fmi3OK;                                                                                         \
    }                                                                                                          \
    fmi3Status fmi3Set##Name(fmi3Instance c, const fmi3ValueReference vr[], size_t count,                      \
                             const fmi3##Name values[], size_t value_count) {                                  \
        if (value_count != count) return fail(c, "Every variable is a scalar.");                               \
        for (size_t i = 0; i < count; i++)                                                                     \
            if (set(c, vr[i], TYPE, (Value){.member = values[i]})) return fmi3Error;                           \
        return fmi3OK;                                                                                         \
    }

ACCESSORS(Float64, REAL, real)
ACCESSORS(Int64, INTEGER, integer)
ACCESSORS(Boolean, BOOLEAN, boolean)

fmi3Status fmi3GetFMUState(fmi3Instance c, fmi3FMUState *saved) {
    return copy_state(c, &((Instance *)c)->state, sizeof(State), saved);
}

fmi3Status fmi3SetFMUState(fmi3Instance c, fmi3FMUState saved) { return restore_state(c, saved); }
fmi3Status fmi3FreeFMUState(fmi3Instance c, fmi3FMUState *saved) { return free_state(saved); }

fmi3Status fmi3SerializedFMUStateSize(fmi3Instance c, fmi3FMUState saved, size_t *size) {
    *size = sizeof(State);
    return fmi3OK;
}

fmi3Status fmi3SerializeFMUState(fmi3Instance c, fmi3FMUState saved, fmi3Byte bytes[], size_t size) {
    return serialise_state(c, saved, bytes, size);
}

fmi3Status fmi3DeserializeFMUState(fmi3Instance c, const fmi3Byte bytes[], size_t size, fmi3FMUState *saved) {
    return deserialise_state(c, bytes, size, saved);
}
