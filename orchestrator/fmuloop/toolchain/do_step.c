/* fmuloop's fmi2DoStep, in place of OpenModelica's. It takes CVODE's steps one at a time, so that it can locate
 * state events, stop at time events, and check assertions. Inputs are held during a communication step.
 */
#include <float.h>

#define MAX_EVENT_ITERATIONS 1000
#define MAX_CROWDED_EVENTS 2000
#define CHECKS_BETWEEN_EVENTS 100

static fmi2Status fail_step(ModelInstance *comp, const char *cause) {
  FILTERED_LOG(comp, fmi2Error, LOG_STATUSERROR, "At t = %.9g s: %s", comp->fmuData->localData[0]->timeValue, cause)
  return fmi2Error;
}

static fmi2Status read_indicators(ModelInstance *comp, fmi2Real *indicators) {
  return NUMBER_OF_EVENT_INDICATORS ? internalGetEventIndicators(comp, indicators, NUMBER_OF_EVENT_INDICATORS) : fmi2OK;
}

static fmi2Status update_discrete_states(ModelInstance *comp) {
  fmi2Status status;
  int iterations = 0;
  MemPoolState pool = omc_util_get_pool_state();
  memset(&comp->eventInfo, 0, sizeof comp->eventInfo);
  do {
    status = internalEventUpdate(comp, &comp->eventInfo);
    if (++iterations == MAX_EVENT_ITERATIONS) return fail_step(comp, "the event iteration does not end.");
  } while (status == fmi2OK && comp->eventInfo.newDiscreteStatesNeeded);
  if (!NUMBER_OF_STRINGS) omc_util_restore_pool_state(pool); /* a String that the event set lives in the pool */
  comp->_need_update = ONLY_DERIVATIVES_CURRENT;
  return status;
}

/* Handle the events of this instant. CVODE's history stays valid only if no state or derivative has jumped. */
static fmi2Status handle_events(ModelInstance *comp) {
  DATA *data = comp->fmuData;
  const modelica_real *values = data->localData[0]->realVars;
  if (update_discrete_states(comp) != fmi2OK) return fmi2Error;
  for (int i = 0; i < NUMBER_OF_STATES; i++)
    if (values[i] != comp->states[i] || values[NUMBER_OF_STATES + i] != comp->states_der[i])
      comp->solverInfo->didEventStep = 1;
  if (updateIfNeeded(comp, "fmi2DoStep") != fmi2OK) return fmi2Error;
  return read_indicators(comp, comp->event_indicators_prev);
}

/* Put the model at a time within CVODE's last step, and see whether an event indicator has changed sides. */
static fmi2Status move_to(ModelInstance *comp, double time, int *has_crossed) {
  SIMULATION_DATA *now = comp->fmuData->localData[0];
  if (NUMBER_OF_STATES) {
    CVODE_SOLVER *solver = comp->solverInfo->solverData;
    if (CVodeGetDky(solver->cvode_mem, time, 0, solver->y) < 0) return fail_step(comp, "CVODE cannot interpolate.");
    for (int i = 0; i < NUMBER_OF_STATES; i++) now->realVars[i] = comp->states[i];
  }
  now->timeValue = time;
  comp->_need_update = 1;
  if (read_indicators(comp, comp->event_indicators) != fmi2OK) return fmi2Error;
  *has_crossed = 0;
  for (int i = 0; i < NUMBER_OF_EVENT_INDICATORS; i++)
    *has_crossed |= (comp->event_indicators[i] > 0) != (comp->event_indicators_prev[i] > 0);
  return fmi2OK;
}

/* One step of CVODE from `start`, to `*end` at most. */
static fmi2Status solver_step(ModelInstance *comp, double start, double *end) {
  SOLVER_INFO *info = comp->solverInfo;
  CVODE_SOLVER *solver = info->solverData;
  const double own_tolerance = comp->fmuData->simulationInfo->tolerance;
  if (!solver->isInitialized) {
    N_VSetArrayPointer(comp->states, solver->y);
    CVodeSetMinStep(solver->cvode_mem, 0);
    if (comp->toleranceDefined && comp->tolerance > 0 && comp->tolerance < own_tolerance) {
      N_VScale(comp->tolerance / own_tolerance, solver->absoluteTolerance, solver->absoluteTolerance);
      CVodeSVtolerances(solver->cvode_mem, comp->tolerance, solver->absoluteTolerance);
    }
  }
  if (info->didEventStep || !solver->isInitialized || fabs(info->currentTime - start) > 16 * DBL_EPSILON * fabs(start)) {
    for (int i = 0; i < NUMBER_OF_STATES; i++) comp->states[i] = comp->fmuData->localData[0]->realVars[i];
    CVodeReInit(solver->cvode_mem, start, solver->y);
    solver->isInitialized = 1;
    info->didEventStep = 0;
  }
  MemPoolState pool = omc_util_get_pool_state();
  int flag = CVodeSetStopTime(solver->cvode_mem, *end);
  if (flag >= 0) flag = CVode(solver->cvode_mem, *end, solver->y, &info->currentTime, CV_ONE_STEP);
  omc_util_restore_pool_state(pool);
  if (flag < 0 || info->currentTime <= start) return fail_step(comp, "CVODE cannot take another step.");
  *end = info->currentTime;
  return fmi2OK;
}

/* Bisect the last step, and stay just after the first crossing. */
static fmi2Status locate_event(ModelInstance *comp, double before, double after) {
  const double precision = fmax(1e-10 * (after - before), 4 * DBL_EPSILON * fabs(after));
  int has_crossed;
  while (after - before > precision) {
    const double middle = 0.5 * (before + after);
    if (move_to(comp, middle, &has_crossed) != fmi2OK) return fmi2Error;
    *(has_crossed ? &after : &before) = middle;
  }
  return move_to(comp, after, &has_crossed);
}

/* Smooth states allow steps in which a condition would switch on and off unseen. So the spacing of the
 * last events limits the step. omc leaves these members of solverInfo unused in an FMU. */
#define last_event_time laststep
#define last_event_gap lastdesiredStep
#define step_after_event currentStepSize
#define crowded_events stateEvents

static double step_limit(ModelInstance *comp, double time, double span) {
  const SOLVER_INFO *info = comp->solverInfo;
  const double quiet = time - comp->startTime - info->last_event_time;
  if (!NUMBER_OF_EVENT_INDICATORS) return span;
  return fmax(fmax(info->step_after_event, quiet / CHECKS_BETWEEN_EVENTS), 1e-6 * span);
}

static fmi2Status note_state_event(ModelInstance *comp, double time, double span) {
  SOLVER_INFO *info = comp->solverInfo;
  const double gap = time - comp->startTime - info->last_event_time;
  info->step_after_event = fmax(0.7 * fmin(gap, info->last_event_gap), fmax(gap, info->last_event_gap) / CHECKS_BETWEEN_EVENTS);
  info->last_event_time = time - comp->startTime;
  info->last_event_gap = gap;
  info->crowded_events = gap < 1e-6 * span ? info->crowded_events + 1 : 0;
  if (info->crowded_events < MAX_CROWDED_EVENTS) return fmi2OK;
  return fail_step(comp, "events follow each other without end. Add hysteresis to the condition, or smooth it.");
}

/* Integrate towards `target` for one step, and handle any state event in it. */
static fmi2Status step_towards(ModelInstance *comp, double target, double span) {
  SIMULATION_DATA *now = comp->fmuData->localData[0];
  const double start = now->timeValue, parts = ceil((target - start) / step_limit(comp, start, span) * (1 - 1e-6));
  double end = start + (target - start) / parts;
  int has_crossed;
  fmi2Boolean needs_event, terminates;
  if (parts <= 1 || end - start <= 256 * DBL_EPSILON * fabs(end)) end = target;
  if (NUMBER_OF_STATES && solver_step(comp, start, &end) != fmi2OK) return fmi2Error;
  if (move_to(comp, end, &has_crossed) != fmi2OK) return fmi2Error;
  if (has_crossed && locate_event(comp, start, end) != fmi2OK) return fmi2Error;
  if (internal_CompletedIntegratorStep(comp, fmi2True, &needs_event, &terminates) != fmi2OK) return fmi2Error;
  for (int i = 0; i < NUMBER_OF_STATES; i++) comp->states_der[i] = now->realVars[NUMBER_OF_STATES + i];
  if (!has_crossed && !needs_event) return fmi2OK;
  comp->solverInfo->didEventStep = 1;
  if (has_crossed && note_state_event(comp, now->timeValue, span) != fmi2OK) return fmi2Error;
  return handle_events(comp);
}

static fmi2Status advance(ModelInstance *comp, double end, double span) {
  SIMULATION_DATA *now = comp->fmuData->localData[0];
  const fmi2EventInfo *info = &comp->eventInfo;
  /* CVODE cannot take a shorter step than `sliver`. The model and the importer each add up their own times. */
  const double sliver = 256 * DBL_EPSILON * fabs(end), drift = sliver + fmin(1e-6 * span, 1e-9 * fabs(end));
  fmi2Status status = handle_events(comp);
  while (status == fmi2OK) {
    const int event_is_ahead = info->nextEventTimeDefined && info->nextEventTime <= end + drift;
    const double target = event_is_ahead && info->nextEventTime < end - drift ? info->nextEventTime : end;
    if (target - now->timeValue > sliver) {
      status = step_towards(comp, target, span);
    } else if (event_is_ahead) {
      const double event_time = info->nextEventTime;
      now->timeValue = fmax(target, event_time);
      status = handle_events(comp);
      now->timeValue = target;
      if (status == fmi2OK && info->nextEventTimeDefined && info->nextEventTime <= event_time)
        return fail_step(comp, "the next time event does not lie ahead. Check the interval of each sample and clock.");
    } else {
      now->timeValue = end;
      break;
    }
  }
  return status;
}

fmi2Status fmi2DoStep(fmi2Component c, fmi2Real time, fmi2Real step, fmi2Boolean no_earlier_state) {
  ModelInstance *comp = (ModelInstance *)c;
  if (invalidState(comp, "fmi2DoStep", 0, model_state_cs_step_complete)) return fmi2Error;
  if (NUMBER_OF_STATES && comp->solverInfo->solverMethod != S_CVODE)
    return fail_step(comp, "the FMU's resources, which select CVODE, were not found.");
  if (!(step >= 0) || (comp->stopTimeDefined && time + step > comp->stopTime + 1e-3 * step))
    return fail_step(comp, "the step goes backwards, or past the stop time.");
  threadData_t *threadData = comp->threadData;
  jmp_buf *outer_jumper = threadData->mmc_jumper;
  volatile fmi2Status status = fmi2Error;
  comp->fmuData->localData[0]->timeValue = time;
  setThreadData(comp);
  MMC_TRY_INTERNAL(simulationJumpBuffer)
  threadData->mmc_jumper = threadData->simulationJumpBuffer;
  status = advance(comp, time + step, step);
  MMC_CATCH_INTERNAL(simulationJumpBuffer)
  threadData->mmc_jumper = outer_jumper;
  resetThreadData(comp);
  return status;
}
