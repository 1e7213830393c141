// The functions of the C ABI that compiled code calls while it runs.
#include "device/copy.h"
#include "instance/call.h"
#include "instance/launch.h"
#include "matmul/execute.h"
#include "support/disjoint.h"

#include <algorithm>

using namespace mublasltrt;

namespace {

template <typename Body>
mublasltrt_status during(mublasltrt_call *call, Body &&body) {
  return headerOf(call)->failure.attempt([&] { body(*call); });
}

template <typename Body>
void *addressDuring(mublasltrt_call *call, Body &&body) {
  void *data = nullptr;
  during(call, [&](mublasltrt_call &running) { data = body(running); });
  return data;
}

int32_t withoutSign(int32_t type) {
  return type >= MUBLASLTRT_U8 ? type - MUBLASLTRT_U8 + MUBLASLTRT_I8 : type;
}

bool conforms(const Array &argument, const Array &expected) {
  return withoutSign(argument.type) == withoutSign(expected.type) &&
         argument.rank == expected.rank &&
         std::equal(argument.sizes, argument.sizes + argument.rank,
                    expected.sizes, [](int64_t size, int64_t wanted) {
                      return wanted < 0 || size == wanted;
                    });
}

void copyArray(mublasltrt_call &call, const Array &from, const Array &to) {
  if (elementCount(from) == 0)
    return;
  const CopyShape shape(from, to);
  const Copy copy{from.data, to.data, &shape};
  runCopies(call, &copy, 1);
}

Array packedCopy(mublasltrt_call &call, const Array &array) {
  Array packed = array;
  setPackedStrides(packed);
  packed.data = call.allocate(packedBytes(array));
  copyArray(call, array, packed);
  return packed;
}

bool sameView(const Array &left, const Array &right) {
  for (int axis = 0; axis < left.rank; ++axis)
    if (left.sizes[axis] != 1 && left.strides[axis] != right.strides[axis])
      return false;
  return left.data == right.data;
}

} // namespace

mublasltrt_status mublasltrt_call_status(const mublasltrt_call *call) {
  return headerOf(call)->failure.status;
}

void mublasltrt_call_fail(mublasltrt_call *call, const char *message) {
  during(call, [&](mublasltrt_call &) {
    fail(MUBLASLTRT_CHECK_FAILED, message ? message : "a check failed");
  });
}

mublasltrt_status mublasltrt_argument_check(mublasltrt_call *call,
                                            int32_t index,
                                            const mublasltrt_array *argument,
                                            const mublasltrt_array *expected) {
  return during(call, [&](mublasltrt_call &) {
    try {
      validate(*argument);
    } catch (const Error &error) {
      fail(error.status, "argument ", index, ": ", error.what());
    }
    if (!conforms(*argument, *expected))
      fail(MUBLASLTRT_INVALID_ARGUMENT, "argument ", index, " is ",
           shapeText(*argument), ", but the function takes ",
           shapeText(*expected));
    require(argument->data || elementCount(*argument) == 0, "argument ", index,
            " has a null pointer");
  });
}

mublasltrt_status mublasltrt_in_place_check(mublasltrt_call *call,
                                            const mublasltrt_array *arguments,
                                            int32_t argument_count,
                                            const int32_t *in_place,
                                            int32_t in_place_count) {
  return during(call, [&](mublasltrt_call &) {
    requireDisjoint(arguments, argument_count, in_place, in_place_count);
  });
}

void *mublasltrt_packed(mublasltrt_call *call, const mublasltrt_array *array,
                        int64_t alignment) {
  return addressDuring(call, [&](mublasltrt_call &running) {
    validate(*array);
    require(alignment <= fullAlignment, "cannot align to ", alignment,
            " bytes");
    if (array->data && isPacked(*array) &&
        alignmentOf(addressOf(array->data)) >= alignment)
      return array->data;
    return packedCopy(running, *array).data;
  });
}

mublasltrt_status mublasltrt_reshape(mublasltrt_call *call,
                                     const mublasltrt_array *array,
                                     mublasltrt_array *reshaped) {
  return during(call, [&](mublasltrt_call &running) {
    reshaped->type = array->type;
    validate(*array);
    validate(*reshaped);
    if (elementCount(*array) != elementCount(*reshaped))
      fail(MUBLASLTRT_INVALID_ARGUMENT, "cannot reshape ", shapeText(*array),
           " to ", shapeText(*reshaped));
    reshaped->data = array->data;
    if (viewAs(*array, *reshaped))
      return;
    reshaped->data = packedCopy(running, *array).data;
    setPackedStrides(*reshaped);
  });
}

void *mublasltrt_scratch(mublasltrt_call *call, int64_t bytes) {
  return addressDuring(
      call, [&](mublasltrt_call &running) { return running.allocate(bytes); });
}

void mublasltrt_scratch_release(mublasltrt_call *call, void *data) {
  during(call, [&](mublasltrt_call &running) { running.release(data); });
}

void *mublasltrt_result(mublasltrt_call *call, int32_t index,
                        const mublasltrt_array *result) {
  return addressDuring(call, [&](mublasltrt_call &running) {
    if (running.mode != CallMode::Direct)
      return running.results.provide(running.device, index, *result);
    validate(*result);
    return running.device.allocate(packedBytes(*result));
  });
}

void *mublasltrt_constant(mublasltrt_call *call, const void *data,
                          int64_t bytes) {
  return addressDuring(call, [&](mublasltrt_call &running) {
    require(bytes >= 0, "a constant cannot have ", bytes, " bytes");
    if (!running.gpu)
      return const_cast<void *>(data);
    void *&known = running.constants[{data, bytes}];
    return known = known ? known : running.instance.constant(data, bytes);
  });
}

void *mublasltrt_prepared(mublasltrt_call *call, int32_t number,
                          const mublasltrt_array *sources, int32_t count,
                          int64_t bytes, int32_t *needs_filling) {
  *needs_filling = 0;
  return addressDuring(call, [&](mublasltrt_call &running) {
    require(bytes >= 0, "cannot allocate ", bytes, " bytes");
    running.preparedKey.assign({madeByKernel, number, bytes});
    bool lasting = true;
    for (int32_t index = 0; index < count; ++index) {
      const Array &source = sources[index];
      validate(source);
      running.preparedKey.push_back(addressOf(source.data));
      running.preparedKey.insert(running.preparedKey.end(), source.strides,
                                 source.strides + source.rank);
      lasting &= !running.isScratch(source.data);
    }
    const Prepared prepared =
        running.prepared.find(running, running.preparedKey, bytes, lasting);
    *needs_filling = prepared.needsFilling;
    return prepared.data;
  });
}

mublasltrt_status mublasltrt_copy(mublasltrt_call *call,
                                  const mublasltrt_array *from,
                                  const mublasltrt_array *to) {
  return during(call, [&](mublasltrt_call &running) {
    validate(*from);
    validate(*to);
    if (!conforms(*from, *to))
      fail(MUBLASLTRT_INVALID_ARGUMENT, "cannot copy ", shapeText(*from),
           " to ", shapeText(*to));
    if (elementCount(*from) == 0 || sameView(*from, *to))
      return;
    if (!overlap(*from, *to))
      return copyArray(running, *from, *to);
    const Array between = packedCopy(running, *from);
    copyArray(running, between, *to);
    running.release(between.data);
  });
}

int32_t mublasltrt_may_wait(mublasltrt_call *call) {
  bool mayWait = false;
  during(call,
         [&](mublasltrt_call &running) { mayWait = !running.capturing(); });
  return mayWait;
}

mublasltrt_status mublasltrt_read(mublasltrt_call *call, const void *from,
                                  void *to, int64_t bytes) {
  return during(call, [&](mublasltrt_call &running) {
    require(bytes >= 0, "cannot read ", bytes, " bytes");
    if (bytes == 0)
      return;
    running.waitsForDevice();
    running.device.download(to, from, bytes, running.stream);
    // What was read may be rubbish if an earlier kernel's check failed.
    if (running.gpu)
      running.checks.collect(*running.gpu, running.instance.kernels);
  });
}

mublasltrt_status mublasltrt_write(mublasltrt_call *call, const void *from,
                                   void *to, int64_t bytes) {
  return during(call, [&](mublasltrt_call &running) {
    require(bytes >= 0, "cannot write ", bytes, " bytes");
    if (bytes)
      writeBytes(running, from, to, bytes);
  });
}

mublasltrt_status mublasltrt_matmul(mublasltrt_call *call, int32_t site,
                                    int64_t present,
                                    const mublasltrt_array *operands) {
  return during(call, [&](mublasltrt_call &running) {
    executeMatmul(running, site, present, operands);
  });
}

mublasltrt_status mublasltrt_launch(mublasltrt_call *call, int32_t kernel,
                                    int64_t items, int64_t group,
                                    const int64_t *words, int32_t word_count,
                                    int64_t, int64_t bytes) {
  return during(call, [&](mublasltrt_call &running) {
    launchKernel(running, {kernel, items, group, words, word_count, bytes});
  });
}
