/* The C ABI of the mublaslt-mlir runtime.
 *
 * Two kinds of code call it. An application makes an instance of a compiled
 * module and invokes its entries. The compiled module describes its matmuls
 * and kernels once, when an instance is made, and runs them in each call.
 *
 * Every number here is our own and is stable. None is a vendor's.
 * No function aborts or throws. A failure returns a status other than
 * MUBLASLTRT_OK (or NULL), and mublasltrt_last_error() says why.
 *
 * The Python packages read their numbers and types from this file.
 */
#ifndef MUBLASLTRT_H
#define MUBLASLTRT_H

#include <stdint.h>

#define MUBLASLTRT_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

#define MUBLASLTRT_ABI_VERSION 1
#define MUBLASLTRT_MAX_RANK 12
#define MUBLASLTRT_SCRATCH_ALIGNMENT 256

/* ---- Statuses ---- */

typedef int32_t mublasltrt_status;
enum {
  MUBLASLTRT_OK = 0,
  MUBLASLTRT_INVALID_ARGUMENT = 1,
  MUBLASLTRT_UNAVAILABLE = 2,   /* No such back end, device or compiler. */
  MUBLASLTRT_NOT_SUPPORTED = 3, /* The library refused every route. */
  MUBLASLTRT_OUT_OF_MEMORY = 4,
  MUBLASLTRT_LIBRARY_FAILURE = 5,
  MUBLASLTRT_CHECK_FAILED = 6 /* An assertion in the program. */
};

/* The calling thread's last failure. Valid until its next failure. */
MUBLASLTRT_API const char *mublasltrt_last_error(void);

/* ---- Arrays ---- */

enum {
  MUBLASLTRT_F32 = 0,
  MUBLASLTRT_F64 = 1,
  MUBLASLTRT_F16 = 2,
  MUBLASLTRT_BF16 = 3,
  MUBLASLTRT_F8E4M3 = 4,
  MUBLASLTRT_F8E5M2 = 5,
  MUBLASLTRT_F8E8M0 = 6,
  MUBLASLTRT_C64 = 7,  /* Two f32. */
  MUBLASLTRT_C128 = 8, /* Two f64. */
  MUBLASLTRT_BOOL = 9, /* One byte, 0 or 1. */
  MUBLASLTRT_I8 = 10,
  MUBLASLTRT_I16 = 11,
  MUBLASLTRT_I32 = 12,
  MUBLASLTRT_I64 = 13,
  MUBLASLTRT_U8 = 14,
  MUBLASLTRT_U16 = 15,
  MUBLASLTRT_U32 = 16,
  MUBLASLTRT_U64 = 17
};

/* A strided view. `data` is its first element, in the target's memory.
 * Strides count elements, and may be zero or negative. */
typedef struct {
  void *data;
  int32_t type;
  int32_t rank;
  int64_t sizes[MUBLASLTRT_MAX_RANK];
  int64_t strides[MUBLASLTRT_MAX_RANK];
} mublasltrt_array;

/* ---- Targets: "host", "musa-sim", "cuda" and "musa" ---- */

/* MUBLASLTRT_OK if the target can run here; else the error says what is
 * missing. */
MUBLASLTRT_API mublasltrt_status mublasltrt_target_check(const char *target);

/* A JSON object with "built", "available", "reason", "device_memory",
 * "device", "library", "library_version" and "shared_memory": the bytes that a
 * kernel's block may declare, or 0 if unknown or on the CPU. A GPU also has
 * "architecture", "runtime_version", and the names that its SDK lacks, between
 * spaces: "undeclared_names" and "unexported_names". Valid until the
 * thread's next call of a function that returns JSON. Neither this function
 * nor the one above opens a context on a device. */
MUBLASLTRT_API const char *mublasltrt_target_info(const char *target,
                                                  int32_t device);

/* The target's memory, for callers with no framework to hold it. Copies have
 * finished when they return. */
MUBLASLTRT_API void *mublasltrt_memory_allocate(const char *target,
                                                int32_t device, int64_t bytes);
MUBLASLTRT_API mublasltrt_status mublasltrt_memory_free(const char *target,
                                                        int32_t device,
                                                        void *data);
MUBLASLTRT_API mublasltrt_status
mublasltrt_memory_upload(const char *target, int32_t device, void *to,
                         const void *from, int64_t bytes, void *stream);
MUBLASLTRT_API mublasltrt_status
mublasltrt_memory_download(const char *target, int32_t device, void *to,
                           const void *from, int64_t bytes, void *stream);
MUBLASLTRT_API mublasltrt_status mublasltrt_synchronize(const char *target,
                                                        int32_t device,
                                                        void *stream);

/* Frees the scratch memory that no call and no graph of the application's is
 * using, on every target and device. It waits for work that still uses it.
 * `bytes`, which may be NULL, gets the amount. */
MUBLASLTRT_API mublasltrt_status mublasltrt_release_memory(int64_t *bytes);

/* ---- Modules, instances and calls ---- */

/* A module's plans, kernels, constants and arenas on one device. Any number
 * of threads may invoke it at once. */
typedef struct mublasltrt_instance mublasltrt_instance;

/* One execution: its stream, scratch memory and results. */
typedef struct mublasltrt_call mublasltrt_call;

enum {
  /* The work that an entry queues depends only on its arguments' shapes,
   * strides and addresses and on its scalars, so a device graph may replay it.
   */
  MUBLASLTRT_MODULE_REPLAYABLE = 1,
  /* No entry writes to an argument, so a graph may read a copy of one. */
  MUBLASLTRT_MODULE_READS_ARGUMENTS_ONLY = 2,
  /* The device's graphs are not known to work, so they are off by default. */
  MUBLASLTRT_MODULE_AVOIDS_GRAPHS = 4
};

/* Each compiled module exports one of these as `mublaslt_module`. That symbol
 * is weak: in a program with several modules, it is the first one's. */
typedef struct {
  int32_t abi_version;
  int32_t flags;
  const char *target; /* NULL: the variable MUBLASLT_TARGET, else "host". */
  /* Adds the module's matmuls and kernels to a new instance. */
  mublasltrt_status (*describe)(mublasltrt_instance *instance);
} mublasltrt_module;

/* Each public function NAME is exported as one of these, `mublaslt_entry_NAME`.
 * A scalar argument or result is an array of rank 0. A scalar argument is in
 * host memory on every target. A result that is an argument, updated in place,
 * is left out of the results. */
typedef mublasltrt_status (*mublasltrt_entry)(mublasltrt_call *call,
                                              const mublasltrt_array *arguments,
                                              int32_t argument_count);

typedef struct {
  void *stream; /* NULL is the default stream. */
  /* Returns packed row-major memory for result `index`, whose type and sizes
   * are in `result`, or NULL. The caller owns it, also if the call fails.
   * Without this function results come from mublasltrt_memory_allocate, and
   * the runtime frees them if the call fails. */
  void *(*allocate_result)(void *user, int32_t index,
                           const mublasltrt_array *result);
  void *user;
} mublasltrt_call_options;

MUBLASLTRT_API mublasltrt_status
mublasltrt_instance_create(const mublasltrt_module *module, int32_t device,
                           mublasltrt_instance **instance);
/* Work that is queued, and graphs that have captured its calls, stay valid. */
MUBLASLTRT_API void mublasltrt_instance_destroy(mublasltrt_instance *instance);

/* 1 if a graph of the application's has captured a call of the instance, and
 * may still run; else 0. Such a graph reads the call's arguments. */
MUBLASLTRT_API int32_t
mublasltrt_instance_is_captured(mublasltrt_instance *instance);

/* Runs `entry` and fills `results`. On a device the work is queued on the
 * stream. `options` may be NULL. */
MUBLASLTRT_API mublasltrt_status
mublasltrt_invoke(mublasltrt_instance *instance, mublasltrt_entry entry,
                  const mublasltrt_array *arguments, int32_t argument_count,
                  mublasltrt_array *results, int32_t result_count,
                  const mublasltrt_call_options *options);

/* Returns `bytes` of the target's memory, aligned to 256, or NULL. The caller
 * owns it, and once the call has returned may reuse it in the stream's order.
 */
typedef void *(*mublasltrt_scratch_allocator)(void *user, int64_t bytes);

/* Like mublasltrt_invoke, but borrows scratch memory that the runtime does not
 * hold already, and then keeps about 4 MiB of its own at most. `allocator` gets
 * the options' `user`. While the stream is being captured it is called only if
 * `lends_to_graphs` is 1, and its memory must then last as long as the graph.
 */
MUBLASLTRT_API mublasltrt_status mublasltrt_invoke_with_allocator(
    mublasltrt_instance *instance, mublasltrt_entry entry,
    const mublasltrt_array *arguments, int32_t argument_count,
    mublasltrt_array *results, int32_t result_count,
    const mublasltrt_call_options *options,
    mublasltrt_scratch_allocator allocator, int32_t lends_to_graphs);

/* Has the capture that has just begun on `stream` record events after its
 * checks, so that mublasltrt_collect_checks need not wait for the whole graph.
 */
MUBLASLTRT_API mublasltrt_status mublasltrt_watch_checks(const char *target,
                                                         int32_t device,
                                                         void *stream);

/* A captured call cannot report a failed check, but the graph's owner can ask.
 * Just before a capture ends, this gives a number that stands for the checks
 * of the calls captured on `stream`, or 0 if they have none. */
MUBLASLTRT_API mublasltrt_status mublasltrt_captured_checks(const char *target,
                                                            int32_t device,
                                                            void *stream,
                                                            int64_t *checks);

/* Waits for those checks in the graph that has been launched on `stream`, or
 * for the whole stream if the graph has no events for them. Fails if one has
 * failed since this was last asked. With 0 it does nothing. */
MUBLASLTRT_API mublasltrt_status mublasltrt_collect_checks(const char *target,
                                                           int32_t device,
                                                           void *stream,
                                                           int64_t checks);

/* ---- Options, algorithms and measurements ----
 *
 * JSON is valid until the thread's next call of a function that returns JSON.
 * It is NULL after a failure. */

enum {
  /* 1: time the candidates of each GEMM that has no stored choice, when it
   * first runs. The default is the variable MUBLASLT_AUTOTUNE, else 0. */
  MUBLASLTRT_OPTION_AUTOTUNE = 0,
  /* 1: time every GEMM and kernel. Calls then wait for the device. */
  MUBLASLTRT_OPTION_PROFILE = 1,
  /* 0: never record a graph, to replay or to tune. The default is
   * MUBLASLT_GRAPHS, else 1 unless the module avoids graphs. */
  MUBLASLTRT_OPTION_GRAPHS = 2,
  /* These three steer the library's heuristic, and must be set before the
   * first call. The most bytes of workspace that an algorithm may need: */
  MUBLASLTRT_OPTION_WORKSPACE_LIMIT = 3,
  /* How many candidates to ask for, from 1 to 64. The default is 8. */
  MUBLASLTRT_OPTION_ALGORITHM_COUNT = 4,
  /* The library's own mask of numerical implementations, or 0 for any. With a
   * library that has none, any other value fails the call. */
  MUBLASLTRT_OPTION_IMPLEMENTATION_MASK = 5
};

MUBLASLTRT_API mublasltrt_status mublasltrt_instance_set_option(
    mublasltrt_instance *instance, int32_t option, int64_t value);

/* A JSON object of totals since the instance was made: "calls", "gemm_calls",
 * "kernel_launches", "copies" (the runtime's own), "graph_captures",
 * "graph_replays", "tuning_trials" and "scratch_allocations"; and
 * "scratch_bytes", the most that one call has needed. */
MUBLASLTRT_API const char *
mublasltrt_instance_counters(mublasltrt_instance *instance);

/* Takes the profile gathered so far: a JSON array in order of execution. Each
 * object has "kind" ("gemm", "kernel" or "copy"), "name", "location", "call",
 * "start_us" (since the first profiled call), "duration_us", "flops" and
 * "bytes". */
MUBLASLTRT_API const char *
mublasltrt_instance_profile(mublasltrt_instance *instance);

/* Hears of each step just before it is run or queued, with the profile's
 * "kind", "name" and "location", and again with three NULLs just after. */
typedef void (*mublasltrt_observer)(void *user, const char *kind,
                                    const char *name, const char *location);

/* Has `observer` hear of the steps of this thread's later invocations, as a
 * profiler's ranges need; NULL ends that. They replay no graph, but do not wait
 * for the device. */
MUBLASLTRT_API void mublasltrt_observe(mublasltrt_observer observer,
                                       void *user);

/* A JSON array with an object for each matmul site: "site", "location", and
 * for the plan that it last ran "problem", "route", "selected" and
 * "algorithms", an array of objects with "workspace_bytes" and "time_us" (null
 * unless this process timed it). Before a site has run, the array is empty and
 * the other three are null. */
MUBLASLTRT_API const char *
mublasltrt_instance_matmuls(mublasltrt_instance *instance);

/* Makes a site use one of the algorithms listed for it; -1 undoes that. */
MUBLASLTRT_API mublasltrt_status mublasltrt_instance_select_algorithm(
    mublasltrt_instance *instance, int32_t site, int32_t algorithm);

/* The process's plan cache, as a JSON object with "count", "capacity", "hits"
 * and "misses". Clearing it also zeroes the last two. */
MUBLASLTRT_API const char *mublasltrt_plan_cache_info(void);
MUBLASLTRT_API void mublasltrt_plan_cache_clear(void);
/* With 0 the cache is cleared and stays empty, so only each site's last plan is
 * kept. With 1, the default, it fills again. */
MUBLASLTRT_API void mublasltrt_plan_cache_enable(int32_t enabled);

/* ---- For compiled code: describing a module ----
 *
 * A failure here is remembered, and mublasltrt_instance_create returns it. */

/* Fails with MUBLASLTRT_UNAVAILABLE unless this machine has what the module
 * relies on: a "cpu" level such as "x86-64-v3", or the "device" and the
 * "library_version" on which its capabilities were probed. */
MUBLASLTRT_API void mublasltrt_require(mublasltrt_instance *instance,
                                       const char *name, const char *value);

/* Attributes of a matmul site. Each is 0 unless it says otherwise. */
enum {
  MUBLASLTRT_ATTR_TRANSPOSE_A = 0, /* 1: transpose; 2: conjugate transpose. */
  MUBLASLTRT_ATTR_TRANSPOSE_B = 1,
  MUBLASLTRT_ATTR_ACTIVATION = 2,
  MUBLASLTRT_ATTR_BIAS_GRAD = 3,
  MUBLASLTRT_ATTR_COMPUTE_TYPE = 4,
  MUBLASLTRT_ATTR_ALPHA = 5,      /* Real; 1. */
  MUBLASLTRT_ATTR_ALPHA_IMAG = 6, /* Real. */
  MUBLASLTRT_ATTR_BETA = 7,       /* Real; 1. Without C it is ignored. */
  MUBLASLTRT_ATTR_BETA_IMAG = 8,  /* Real. */
  MUBLASLTRT_ATTR_FILL_MODE = 9,  /* Of row-major D. */
  MUBLASLTRT_ATTR_FAST_ACCUM = 10,
  MUBLASLTRT_ATTR_SM_COUNT_TARGET = 11,
  MUBLASLTRT_ATTR_SCALE_A_MODE = 12,
  MUBLASLTRT_ATTR_SCALE_B_MODE = 13,
  MUBLASLTRT_ATTR_SCALE_C_MODE = 14,
  MUBLASLTRT_ATTR_SCALE_D_MODE = 15,
  MUBLASLTRT_ATTR_SCALE_AUX_MODE = 16,
  MUBLASLTRT_ATTR_SCALE_D_OUT_MODE = 17,
  MUBLASLTRT_ATTR_EMULATION_KIND = 18,
  MUBLASLTRT_ATTR_EMULATION_STRATEGY = 19,
  MUBLASLTRT_ATTR_EMULATION_SPECIAL_VALUES = 20, /* A mask; all. */
  MUBLASLTRT_ATTR_EMULATION_MANTISSA_CONTROL = 21,
  MUBLASLTRT_ATTR_EMULATION_MAX_MANTISSA_BITS = 22,
  MUBLASLTRT_ATTR_EMULATION_MANTISSA_BIT_OFFSET = 23,
  /* 1: the data at B's address never changes, so it may be packed once. */
  MUBLASLTRT_ATTR_FROZEN_B = 24,
  /* 1: ALPHA holds one value per column, after any batch axes. */
  MUBLASLTRT_ATTR_ALPHA_VECTOR = 25,
  MUBLASLTRT_ATTR_BETA_VECTOR = 26,
  /* 1: A and B are copied if their strides do not have K innermost. */
  MUBLASLTRT_ATTR_K_INNERMOST = 27,
  /* The least odd size of M, N and K together at which this device gains from
   * padding 16-bit operands. 0: the runtime's own estimate applies. */
  MUBLASLTRT_ATTR_PADDED_SIZE = 28
};

/* It has a name and a type so that C++ can check a switch over it. */
enum mublasltrt_activation
#ifdef __cplusplus
    : int32_t
#endif
{
  MUBLASLTRT_ACTIVATION_NONE = 0,
  MUBLASLTRT_ACTIVATION_RELU = 1,
  MUBLASLTRT_ACTIVATION_GELU_ERF = 2,
  MUBLASLTRT_ACTIVATION_GELU_TANH = 3,
  MUBLASLTRT_ACTIVATION_DRELU = 4,
  MUBLASLTRT_ACTIVATION_DGELU_ERF = 5,
  MUBLASLTRT_ACTIVATION_DGELU_TANH = 6
};

enum {
  MUBLASLTRT_BIAS_GRAD_NONE = 0,
  MUBLASLTRT_BIAS_GRAD_D = 1, /* D summed over M; needs dReLU or dGELU. */
  MUBLASLTRT_BIAS_GRAD_A = 2, /* op(A) summed over K. */
  MUBLASLTRT_BIAS_GRAD_B = 3  /* op(B) summed over K. */
};

enum {
  /* f64 for f64 and c128 operands, i32 for i8, else f32. */
  MUBLASLTRT_COMPUTE_DEFAULT = 0,
  MUBLASLTRT_COMPUTE_F16 = 1,
  MUBLASLTRT_COMPUTE_F16_PEDANTIC = 2,
  MUBLASLTRT_COMPUTE_F32 = 3,
  MUBLASLTRT_COMPUTE_F32_PEDANTIC = 4,
  MUBLASLTRT_COMPUTE_F32_FAST_F16 = 5,
  MUBLASLTRT_COMPUTE_F32_FAST_BF16 = 6,
  MUBLASLTRT_COMPUTE_F32_FAST_TF32 = 7,
  MUBLASLTRT_COMPUTE_F64 = 8,
  MUBLASLTRT_COMPUTE_F64_PEDANTIC = 9,
  MUBLASLTRT_COMPUTE_I32 = 10,
  MUBLASLTRT_COMPUTE_I32_PEDANTIC = 11
};

enum {
  MUBLASLTRT_SCALE_SCALAR = 0,
  MUBLASLTRT_SCALE_VECTOR = 1,
  MUBLASLTRT_SCALE_BLOCK16 = 2,
  MUBLASLTRT_SCALE_BLOCK32 = 3,
  MUBLASLTRT_SCALE_BLOCK128 = 4,
  MUBLASLTRT_SCALE_BLOCK128X128 = 5
};

enum {
  MUBLASLTRT_FILL_MODE_FULL = 0,
  MUBLASLTRT_FILL_MODE_LOWER = 1,
  MUBLASLTRT_FILL_MODE_UPPER = 2
};

/* The values of the four attributes of these names. */
enum {
  MUBLASLTRT_EMULATION_KIND_BF16X9 = 1,
  MUBLASLTRT_EMULATION_KIND_FIXED_POINT = 2,
  MUBLASLTRT_EMULATION_STRATEGY_DEFAULT = 0,
  MUBLASLTRT_EMULATION_STRATEGY_PERFORMANT = 1,
  MUBLASLTRT_EMULATION_STRATEGY_EAGER = 2,
  MUBLASLTRT_EMULATION_SPECIAL_VALUES_NONE = 0,
  MUBLASLTRT_EMULATION_SPECIAL_VALUES_INFINITY = 1,
  MUBLASLTRT_EMULATION_SPECIAL_VALUES_NAN = 2,
  MUBLASLTRT_EMULATION_SPECIAL_VALUES_ALL = 0xFFFF,
  MUBLASLTRT_EMULATION_MANTISSA_CONTROL_DYNAMIC = 0,
  MUBLASLTRT_EMULATION_MANTISSA_CONTROL_FIXED = 1
};

/* Sites are numbered from 0. `location` names the site in errors. */
MUBLASLTRT_API void mublasltrt_matmul_create(mublasltrt_instance *instance,
                                             int32_t site,
                                             const char *location);
MUBLASLTRT_API void mublasltrt_matmul_set(mublasltrt_instance *instance,
                                          int32_t site, int32_t attribute,
                                          int64_t value);
MUBLASLTRT_API void mublasltrt_matmul_set_real(mublasltrt_instance *instance,
                                               int32_t site, int32_t attribute,
                                               double value);

/* A kernel on the CPU: runs items [begin, end). Returns 0, or one more than
 * the index of the check that failed. */
typedef int32_t (*mublasltrt_host_kernel)(const int64_t *words, int64_t begin,
                                          int64_t end);

/* The source of every device kernel in the module, compiled at load. */
MUBLASLTRT_API void mublasltrt_kernel_source(mublasltrt_instance *instance,
                                             const char *source);

/* Kernels are numbered from 0. With a NULL `body`, `name` is an extern "C"
 * function of the source. It takes one 8-byte parameter per word, and then an
 * `int *` in which it stores one more than the index of a failed check.
 * `checks` holds the checks' messages, each ended by a newline. */
MUBLASLTRT_API void mublasltrt_kernel_create(mublasltrt_instance *instance,
                                             int32_t kernel, const char *name,
                                             mublasltrt_host_kernel body,
                                             const char *checks);

/* ---- For compiled code: running ----
 *
 * A failure is remembered in the call. From then on these functions do nothing
 * and fail too, and the compiled code returns at its next test. */

/* The call that mublasltrt_invoke is running on this thread. A function that
 * is called directly, as by mlir-runner, gets a call of its own on an instance
 * that lasts as long as the process. Never NULL. */
MUBLASLTRT_API mublasltrt_call *
mublasltrt_call_enter(const mublasltrt_module *module);

/* Pairs with mublasltrt_call_enter. A direct call has no caller to take a
 * status, so leaving it also prints its failure to stderr. */
MUBLASLTRT_API void mublasltrt_call_leave(mublasltrt_call *call);

/* Begins a call on the stream and the device of a function's caller, with an
 * instance that lasts as long as the process. Device -1 is the thread's current
 * one. If `earlier` is a failure, the call has failed with it from the start.
 * Never NULL. A thread ends one such call before it begins the next. */
MUBLASLTRT_API mublasltrt_call *
mublasltrt_call_begin(const mublasltrt_module *module, int32_t device,
                      void *stream, mublasltrt_status earlier);

enum {
  MUBLASLTRT_CALL_WAITS = 1, /* For the stream, even after a failure. */
  MUBLASLTRT_CALL_PRINTS_FAILURE = 2
};

/* Pairs with mublasltrt_call_begin, and releases the call's scratch memory. */
MUBLASLTRT_API mublasltrt_status mublasltrt_call_end(mublasltrt_call *call,
                                                     int32_t flags);

MUBLASLTRT_API mublasltrt_status
mublasltrt_call_status(const mublasltrt_call *call);

/* Fails the call with MUBLASLTRT_CHECK_FAILED, unless it has failed already. */
MUBLASLTRT_API void mublasltrt_call_fail(mublasltrt_call *call,
                                         const char *message);

/* Checks an argument's type and sizes against `expected`, in which a size of
 * -1 stands for any. Integers of one width match whatever their sign. */
MUBLASLTRT_API mublasltrt_status mublasltrt_argument_check(
    mublasltrt_call *call, int32_t index, const mublasltrt_array *argument,
    const mublasltrt_array *expected);

/* Checks the arguments that are updated where they lie, whose numbers are in
 * `in_place`: no element of one may share memory with another element, or with
 * another argument. All arguments must have passed the check above. */
MUBLASLTRT_API mublasltrt_status mublasltrt_in_place_check(
    mublasltrt_call *call, const mublasltrt_array *arguments,
    int32_t argument_count, const int32_t *in_place, int32_t in_place_count);

/* The array's data if it is packed row-major and aligned to `alignment` bytes;
 * else such a copy in scratch memory. */
MUBLASLTRT_API void *mublasltrt_packed(mublasltrt_call *call,
                                       const mublasltrt_array *array,
                                       int64_t alignment);

/* Given the rank and sizes in `reshaped`, fills in the rest: a view of `array`
 * if strides can describe one, else a copy in scratch memory. */
MUBLASLTRT_API mublasltrt_status
mublasltrt_reshape(mublasltrt_call *call, const mublasltrt_array *array,
                   mublasltrt_array *reshaped);

/* Scratch memory from the call's arena, aligned to 256 bytes and never NULL on
 * success. It lasts until it is released or the call ends. A direct call's
 * unreleased memory stays valid, since it may hold the function's results. */
MUBLASLTRT_API void *mublasltrt_scratch(mublasltrt_call *call, int64_t bytes);
MUBLASLTRT_API void mublasltrt_scratch_release(mublasltrt_call *call,
                                               void *data);

/* Packed memory for result `index`, of the type and sizes in `result`; never
 * NULL on success. In a direct call it is memory that outlives the call. */
MUBLASLTRT_API void *mublasltrt_result(mublasltrt_call *call, int32_t index,
                                       const mublasltrt_array *result);

/* The module's constant at `data`, in the target's memory. Uploaded once. */
MUBLASLTRT_API void *mublasltrt_constant(mublasltrt_call *call,
                                         const void *data, int64_t bytes);

/* Memory for the module's buffer `number`, which depends only on `sources`: the
 * data at their addresses never changes. If `*needs_filling` is 1, the caller
 * fills it. Later calls with the same sources usually get it back, filled.
 * It is released like scratch memory, which it may be. */
MUBLASLTRT_API void *mublasltrt_prepared(mublasltrt_call *call, int32_t number,
                                         const mublasltrt_array *sources,
                                         int32_t count, int64_t bytes,
                                         int32_t *needs_filling);

/* Copies between arrays of equal type and sizes, and any strides. */
MUBLASLTRT_API mublasltrt_status mublasltrt_copy(mublasltrt_call *call,
                                                 const mublasltrt_array *from,
                                                 const mublasltrt_array *to);

/* Moves a few bytes between the target's memory and the host's, in stream
 * order. Both have finished with the host's memory when they return. */
MUBLASLTRT_API mublasltrt_status mublasltrt_read(mublasltrt_call *call,
                                                 const void *from, void *to,
                                                 int64_t bytes);
MUBLASLTRT_API mublasltrt_status mublasltrt_write(mublasltrt_call *call,
                                                  const void *from, void *to,
                                                  int64_t bytes);

/* 0 while the call is being captured in a graph, when a read would fail. */
MUBLASLTRT_API int32_t mublasltrt_may_wait(mublasltrt_call *call);

/* What an array is to a matmul. Shapes are those of `mublaslt.matmul`. */
enum {
  MUBLASLTRT_OPERAND_A = 0,
  MUBLASLTRT_OPERAND_B = 1,
  MUBLASLTRT_OPERAND_C = 2,
  MUBLASLTRT_OPERAND_D = 3,
  MUBLASLTRT_OPERAND_BIAS = 4,
  MUBLASLTRT_OPERAND_AUX = 5, /* Read by dReLU and dGELU, else written. */
  MUBLASLTRT_OPERAND_BIAS_GRAD = 6,
  MUBLASLTRT_OPERAND_ALPHA = 7, /* In the target's memory. */
  MUBLASLTRT_OPERAND_BETA = 8,
  MUBLASLTRT_OPERAND_HOST_ALPHA = 9, /* Rank 0, in host memory. */
  MUBLASLTRT_OPERAND_HOST_BETA = 10,
  MUBLASLTRT_OPERAND_SCALE_A = 11,
  MUBLASLTRT_OPERAND_SCALE_B = 12,
  MUBLASLTRT_OPERAND_SCALE_C = 13,
  MUBLASLTRT_OPERAND_SCALE_D = 14,
  MUBLASLTRT_OPERAND_SCALE_AUX = 15,
  MUBLASLTRT_OPERAND_SCALE_D_OUT = 16,
  MUBLASLTRT_OPERAND_AMAX_D = 17,
  MUBLASLTRT_OPERAND_AMAX_AUX = 18,
  MUBLASLTRT_OPERAND_MANTISSA_BITS = 19
};

/* Runs a site. Bit N of `present` says that operand N is given, and `operands`
 * holds the given ones in that order. They are row-major, with any strides.
 * Sizes that disagree are an error. Descriptors are built on the first run
 * with each layout, and kept in a bounded cache. */
MUBLASLTRT_API mublasltrt_status
mublasltrt_matmul(mublasltrt_call *call, int32_t site, int64_t present,
                  const mublasltrt_array *operands);

/* Runs a kernel; nothing if `items` is 0. On the CPU the thread pool shares
 * out `items`, at least `group` at a time. On a device there are `items`
 * blocks of `group` threads. `bytes` is the memory that it moves, for the
 * profile. Bit N of `addresses` marks word N as an address; there are at most
 * 64 words. */
MUBLASLTRT_API mublasltrt_status mublasltrt_launch(
    mublasltrt_call *call, int32_t kernel, int64_t items, int64_t group,
    const int64_t *words, int32_t word_count, int64_t addresses, int64_t bytes);

#ifdef __cplusplus
}
#endif

#endif /* MUBLASLTRT_H */
