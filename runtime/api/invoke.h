// The steps of mublasltrt_invoke, for a call that has no entry to run.
#pragma once

#include "instance/call.h"

namespace mublasltrt {

// The instance's device is active, and the call has an arena, while it is held.
std::shared_ptr<mublasltrt_call> leaseCall(mublasltrt_instance &instance,
                                           void *stream);

// Comes after the call's last operation.
void finishCall(mublasltrt_call &call);

} // namespace mublasltrt
