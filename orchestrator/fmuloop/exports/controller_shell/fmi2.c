/* FMI 2 co-simulation on top of the sampler. Functions that are not here are generated, and refuse. */
#include "fmi2Functions.h"
#include "sampler.c"

static void log_error(Instance *instance, const char *message) {
    /* Our messages hold no percent sign, so they are safe as the format that the logger expects. */
    ((fmi2CallbackLogger)instance->logger)(instance->environment, instance->name, fmi2Error, "logStatusError", message);
}

const char *fmi2GetTypesPlatform(void) { return fmi2TypesPlatform; }
const char *fmi2GetVersion(void) { return fmi2Version; }
fmi2Status fmi2SetDebugLogging(fmi2Component c, fmi2Boolean on, size_t count, const fmi2String categories[]) {
    return fmi2OK;
}

fmi2Component fmi2Instantiate(fmi2String name, fmi2Type type, fmi2String guid, fmi2String resources,
                              const fmi2CallbackFunctions *callbacks, fmi2Boolean visible, fmi2Boolean logging) {
    if (type != fmi2CoSimulation || !callbacks) return NULL;
    return instantiate(name, guid, (void (*)(void))callbacks->logger, callbacks->componentEnvironment);
}

void fmi2FreeInstance(fmi2Component c) { free(c); }

fmi2Status fmi2SetupExperiment(fmi2Component c, fmi2Boolean has_tolerance, fmi2Real tolerance, fmi2Real start,
                               fmi2Boolean has_stop, fmi2Real stop) {
    return set_start_time(c, start);
}

fmi2Status fmi2EnterInitializationMode(fmi2Component c) { return change_mode(c, INSTANTIATED, INITIALISING); }
fmi2Status fmi2ExitInitializationMode(fmi2Component c) { return change_mode(c, INITIALISING, STEPPING); }
fmi2Status fmi2Terminate(fmi2Component c) { return change_mode(c, ((Instance *)c)->state.mode, ENDED); }
fmi2Status fmi2Reset(fmi2Component c) { return reset(c); }

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real step, fmi2Boolean no_rollback) {
    return do_step(c, time, step);
}

#define ACCESSORS(Name, TYPE, member, incoming)                                                                  \
    fmi2Status fmi2Get##Name(fmi2Component c, const fmi2ValueReference vr[], size_t count, fmi2##Name values[]) { \
        for (size_t i = 0; i < count; i++) {                                                                     \
            Value value;                                                                                         \
            if (get(c, vr[i], TYPE, &value)) return fmi2Error;                                                   \
            values[i] = value.member;                                                                            \
            if (TYPE == INTEGER && values[i] != value.integer)                                                   \
                return fail(c, "The value reference %u exceeds 32 bits. Export as FMI 3.", vr[i]);               \
        }                                                                                                        \
        return fmi2OK;                                                                                           \
    }                                                                                                            \
    fmi2Status fmi2Set##Name(fmi2Component c, const fmi2ValueReference vr[], size_t count,                       \
                             const fmi2##Name values[]) {                                                        \
        for (size_t i = 0; i < count; i++)                                                                       \
            if (set(c, vr[i], TYPE, (Value){.member = incoming})) return fmi2Error;                              \
        return fmi2OK;                                                                                           \
    }

ACCESSORS(Real, REAL, real, values[i])
ACCESSORS(Integer, INTEGER, integer, values[i])
ACCESSORS(Boolean, BOOLEAN, boolean, values[i] != 0)

fmi2Status fmi2GetFMUstate(fmi2Component c, fmi2FMUstate *saved) {
    return copy_state(c, &((Instance *)c)->state, sizeof(State), saved);
}

fmi2Status fmi2SetFMUstate(fmi2Component c, fmi2FMUstate saved) { return restore_state(c, saved); }
fmi2Status fmi2FreeFMUstate(fmi2Component c, fmi2FMUstate *saved) { return free_state(saved); }

fmi2Status fmi2SerializedFMUstateSize(fmi2Component c, fmi2FMUstate saved, size_t *size) {
    *size = sizeof(State);
    return fmi2OK;
}

fmi2Status fmi2SerializeFMUstate(fmi2Component c, fmi2FMUstate saved, fmi2Byte bytes[], size_t size) {
    return serialise_state(c, saved, bytes, size);
}

fmi2Status fmi2DeSerializeFMUstate(fmi2Component c, const fmi2Byte bytes[], size_t size, fmi2FMUstate *saved) {
    return deserialise_state(c, bytes, size, saved);
}

fmi2Status fmi2GetRealStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Real *value) {
    *value = ((Instance *)c)->state.time;
    return kind == fmi2LastSuccessfulTime ? fmi2OK : fmi2Discard;
}

fmi2Status fmi2GetBooleanStatus(fmi2Component c, const fmi2StatusKind kind, fmi2Boolean *value) {
    *value = fmi2False;
    return kind == fmi2Terminated ? fmi2OK : fmi2Discard;
}
