/* What FMI 2 and FMI 3 share: a compiled step, run at its own sample time whatever the importer's step is.
 *
 * The sample at time t takes the inputs as they were last set at t. So that its results can be read at t, a get
 * runs it on a copy of the memory. The next doStep adopts that copy, unless something was set in between.
 */
#include <float.h>
#include <math.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum { REAL, INTEGER, BOOLEAN } Type;
typedef enum { INPUT, OUTPUT, STATE, TUNABLE, CALCULATED, SAMPLE_TIME, DELAY, TIME } Role;
typedef enum { INSTANTIATED, INITIALISING, STEPPING, ENDED } Mode;
typedef union { double real; int64_t integer; uint8_t boolean; } Value;

/* Its value reference is its index in VARIABLES, where the outputs come first and the inputs next. */
typedef struct {
    Type type;
    Role role;
    size_t offset;
    double min, max;
    int choice_count;
    const int64_t *choices;
} Variable;

#include "model.h"

int32_t entry(void *memory, double t, double dt);

/* All that a saved FMU state holds. */
typedef struct {
    char token[sizeof TOKEN];
    Mode mode;
    double start_time, time;
    double drift, rounding; /* see follow_drift */
    int64_t delay, samples_taken;
    Value recent_outputs[MAX_DELAY + 1][OUTPUT_COUNT + 1];
    uint64_t memory[MEMORY_WORDS];
} State;

typedef struct {
    State state;
    enum { NOT_TRIED, SUCCEEDED, FAILED } trial;
    uint64_t trial_memory[MEMORY_WORDS];
    Value held[INPUT_COUNT + 1];
    void (*logger)(void);
    void *environment;
    char name[];
} Instance;

static void log_error(Instance *instance, const char *message);

/* The statuses OK and Error have these values in both versions of FMI. */
enum { OK = 0, ERROR = 3 };

static int fail(Instance *instance, const char *format, ...) {
    char message[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    if (instance && instance->logger) log_error(instance, message);
    return ERROR;
}

int refuse_call(void *instance, const char *function) {
    return fail(instance, "%s is not supported by this FMU.", function);
}

static Value load(const uint64_t *memory, const Variable *variable) {
    const char *place = (const char *)memory + variable->offset;
    Value value = {0};
    if (variable->type == BOOLEAN) value.boolean = *place;
    else memcpy(&value, place, sizeof value);
    return value;
}

static void store(uint64_t *memory, const Variable *variable, Value value) {
    char *place = (char *)memory + variable->offset;
    if (variable->type == BOOLEAN) *place = value.boolean;
    else memcpy(place, &value, sizeof value);
}

static void keep_outputs(State *state, int64_t row) {
    for (size_t output = 0; output != OUTPUT_COUNT; output++)
        state->recent_outputs[row][output] = load(state->memory, &VARIABLES[output]);
}

static int reset(Instance *instance) {
    State *state = &instance->state;
    memset(state, 0, sizeof *state);
    memcpy(state->token, TOKEN, sizeof TOKEN);
    memcpy(state->memory, INITIAL_MEMORY, sizeof state->memory);
    state->delay = EXPORTED_DELAY;
    for (int64_t row = 0; row <= MAX_DELAY; row++) keep_outputs(state, row);
    instance->trial = NOT_TRIED;
    return OK;
}

static Instance *instantiate(const char *name, const char *token, void (*logger)(void), void *environment) {
    Instance *instance = name ? calloc(1, sizeof *instance + strlen(name) + 1) : NULL;
    if (!instance) return NULL;
    strcpy(instance->name, name);
    instance->logger = logger;
    instance->environment = environment;
    if (!token || strcmp(token, TOKEN)) {
        fail(instance, "The model description does not belong to this binary.");
        free(instance);
        return NULL;
    }
    reset(instance);
    return instance;
}

static int change_mode(Instance *instance, Mode from, Mode to) {
    if (instance->state.mode != from) return fail(instance, "This call is not allowed in the current mode.");
    instance->state.mode = to;
    return OK;
}

static int set_start_time(Instance *instance, double time) {
    if (instance->state.mode != INSTANTIATED) return fail(instance, "The start time can no longer be set.");
    instance->state.start_time = instance->state.time = time;
    instance->trial = NOT_TRIED;
    return OK;
}

/* One division of whole numbers gives the double nearest to the instant, as fmuloop's own master does. */
static double next_sample_time(const State *state) {
    return state->start_time + (double)state->samples_taken * PERIOD_NUMERATOR / PERIOD_DENOMINATOR;
}

/* Instants closer than this are one. */
static double tolerance(double time) { return 1e-5 * PERIOD + 4 * DBL_EPSILON * fabs(time); }

static bool sample_is_due(const State *state) {
    return next_sample_time(state) <= state->time - state->drift + tolerance(state->time);
}

/* An importer that adds up its steps drifts from the sampling instants without bound, by one rounding error in
 * each step. So when it misses an instant by no more than the rounding since the last one, its clock is adopted. */
static void follow_drift(State *state) {
    const double miss = state->time - state->drift - next_sample_time(state);
    state->rounding += 2 * DBL_EPSILON * fabs(state->time);
    if (fabs(miss) > fmin(state->rounding, tolerance(state->time))) return;
    state->drift += miss;
    state->rounding = 0;
}

/* The memory as the importer should see it now. A trial that fails is not yet an error: inputs may still come. */
static const uint64_t *visible_memory(Instance *instance) {
    const State *state = &instance->state;
    if (state->mode == INSTANTIATED || !sample_is_due(state)) return state->memory;
    if (instance->trial == NOT_TRIED) {
        memcpy(instance->trial_memory, state->memory, sizeof state->memory);
        instance->trial = entry(instance->trial_memory, next_sample_time(state), PERIOD) ? FAILED : SUCCEEDED;
    }
    return instance->trial == SUCCEEDED ? instance->trial_memory : state->memory;
}

static int do_step(Instance *instance, double time, double step) {
    State *state = &instance->state;
    if (state->mode != STEPPING) return fail(instance, "A step is not allowed in the current mode.");
    if (!(step >= 0 && isfinite(time + step) && time >= state->time - 0.5 * PERIOD))
        return fail(instance, "Cannot step by %g s from %g s: the FMU is at %g s.", step, time, state->time);
    const double end = time + step;
    /* A step may assign to its own inputs, and the next sample must still see the importer's. */
    const Variable *inputs = VARIABLES + OUTPUT_COUNT;
    for (size_t input = 0; input != INPUT_COUNT; input++) instance->held[input] = load(state->memory, &inputs[input]);
    while (next_sample_time(state) < end - state->drift - tolerance(end)) {
        if (instance->trial == SUCCEEDED) {
            memcpy(state->memory, instance->trial_memory, sizeof state->memory);
        } else if (entry(state->memory, next_sample_time(state), PERIOD)) {
            state->mode = ENDED;
            return fail(instance, "The controller's step raised an exception at t = %.9g s. "
                        "Run its block in fmuloop to see the line.", next_sample_time(state));
        }
        instance->trial = NOT_TRIED;
        for (size_t input = 0; input != INPUT_COUNT; input++) store(state->memory, &inputs[input], instance->held[input]);
        if (state->delay) keep_outputs(state, state->samples_taken % (state->delay + 1));
        state->samples_taken++;
    }
    state->time = end;
    follow_drift(state);
    return OK;
}

static const Variable *find(Instance *instance, uint32_t reference, Type type) {
    if (reference < sizeof VARIABLES / sizeof *VARIABLES && VARIABLES[reference].type == type)
        return &VARIABLES[reference];
    fail(instance, "No variable of this type has the value reference %u.", reference);
    return NULL;
}

static int get(Instance *instance, uint32_t reference, Type type, Value *value) {
    const State *state = &instance->state;
    const Variable *variable = find(instance, reference, type);
    if (!variable) return ERROR;
    if (variable->role == OUTPUT && state->delay) {
        /* Those of the sample `delay` before the latest. Rows not yet written hold the start values. */
        const int64_t latest = state->samples_taken - !sample_is_due(state);
        *value = state->recent_outputs[(latest + 1) % (state->delay + 1)][reference];
    } else if (variable->role == OUTPUT || variable->role == STATE) {
        *value = load(visible_memory(instance), variable);
    } else if (variable->role == DELAY) {
        value->integer = state->delay;
    } else if (variable->role == SAMPLE_TIME || variable->role == TIME) {
        value->real = variable->role == TIME ? state->time : PERIOD;
    } else {
        *value = load(state->memory, variable);
    }
    return OK;
}

static bool is_allowed(const Variable *variable, Value value) {
    if (variable->type == BOOLEAN) return true;
    for (int choice = 0; choice < variable->choice_count; choice++)
        if (variable->choices[choice] == value.integer) return true;
    if (variable->choice_count) return false;
    const double number = variable->type == REAL ? value.real : (double)value.integer;
    return variable->role == INPUT || (number >= variable->min && number <= variable->max);
}

static int set(Instance *instance, uint32_t reference, Type type, Value value) {
    State *state = &instance->state;
    const Variable *variable = find(instance, reference, type);
    if (!variable) return ERROR;
    const Role role = variable->role;
    const bool is_initial = role == STATE || role == SAMPLE_TIME || role == DELAY;
    if (!(role == INPUT || role == TUNABLE || (is_initial && state->mode < STEPPING)))
        return fail(instance, "The variable with the value reference %u cannot be set now.", reference);
    if (!is_allowed(variable, value))
        return fail(instance, "The value for the value reference %u is out of its range.", reference);
    if (role == DELAY) state->delay = value.integer;
    else if (role != SAMPLE_TIME) store(state->memory, variable, value);
    instance->trial = NOT_TRIED;
    return OK;
}

static int copy_state(Instance *instance, const void *source, size_t size, void **copy) {
    if (!source || size != sizeof(State) || memcmp(source, TOKEN, sizeof TOKEN))
        return fail(instance, "This is not a state of this FMU.");
    if (!*copy && !(*copy = malloc(sizeof(State)))) return fail(instance, "Out of memory.");
    memcpy(*copy, source, sizeof(State));
    return OK;
}

static int restore_state(Instance *instance, const void *saved) {
    void *own = &instance->state;
    instance->trial = NOT_TRIED;
    return copy_state(instance, saved, sizeof(State), &own);
}

static int serialise_state(Instance *instance, const void *saved, void *bytes, size_t size) {
    if (size < sizeof(State)) return fail(instance, "The buffer is too small for the state.");
    return copy_state(instance, saved, sizeof(State), &bytes);
}

static int deserialise_state(Instance *instance, const void *bytes, size_t size, void **saved) {
    *saved = NULL;
    return copy_state(instance, bytes, size, saved);
}

static int free_state(void **saved) {
    if (saved) {
        free(*saved);
        *saved = NULL;
    }
    return OK;
}
