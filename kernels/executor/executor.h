/* What Python and the executor share. Plain C: the build hands this file to cffi as well.
 *
 * Python owns every plan and all that it points to. The executor only reads them. */

enum { JB_SCRATCH = -1, JB_ADDRESS = -2 };

typedef struct {
  int32_t slot;       /* an operand or result of the call, JB_SCRATCH or JB_ADDRESS */
  int32_t role;       /* DNNL_ARG_* for a primitive */
  int64_t offset;     /* in bytes from the slot's start; for JB_ADDRESS the address itself */
  const void *layout; /* a oneDNN memory descriptor, a halide_buffer_t, or null for a scalar */
} jb_argument;

/* A primitive, a pipeline, or tasks that may run at once. Each task is a plan that one thread
 * runs, and its slots are its equal share of the arguments. */
typedef struct {
  void *primitive; /* a oneDNN primitive, or null */
  void *pipeline;  /* a Halide pipeline's argv entry point, or null */
  int32_t task_count;
  const struct jb_plan **tasks;
  int32_t argument_count;
  const jb_argument *arguments;
} jb_step;

typedef struct jb_plan {
  void *engine;
  int32_t step_count;
  const jb_step *steps;
  int64_t scratch_bytes;
  /* Kept by the executor, under its lock. */
  int64_t running, calls, nanoseconds, last_used;
} jb_plan;

typedef struct {
  void *data;
  int32_t dtype; /* an XLA_FFI_DataType */
  int32_t rank;
  const int64_t *shape;
} jb_buffer;

/* Makes the plan for a call that the executor has not met. On failure, calls jb_fail and
 * returns null. The plan comes back with `running` at 1. */
typedef jb_plan *(*jb_planner)(const char *call, int64_t call_size, const jb_buffer *buffers,
                               int32_t operand_count, int32_t result_count, int32_t threads);

void jb_set_planner(jb_planner planner); /* waits for a planner that is at work */
void jb_fail(const char *message);
const char *jb_run(const jb_plan *plan, const jb_buffer *buffers); /* an error, or null */
int32_t jb_forget(jb_plan *plan);                                  /* 0 while the plan runs */
void jb_set_poison(int32_t on); /* fill results and scratch with NaN before each call */
/* Makes this thread's jb_run split its loops for `threads` and run the items alone, in one order
 * or the other. An item that disturbs another then gives two results. */
void jb_rehearse(int32_t threads, int32_t backwards);
void *jb_handler(void);
