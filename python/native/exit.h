// Lets the interpreter exit while daemon threads are calling.
//
// Python ends such a thread by unwinding its stack when it next asks for the
// GIL, which C++ frames do not survive, and the libraries' destructors then
// free what a running call still uses. So after the last `atexit` function,
// the exit waits for the calls in progress, and their threads stop for good.
#pragma once

namespace mublaslt {

/// Called once, when the module is imported.
void watchExit();

/// These surround a call, with the GIL held, and may nest. Once the exit has
/// begun, the outermost of them never return on another thread.
void enterCall();
void leaveCall();

/// Comes before a call takes the GIL back. It never returns if the exit has
/// given up waiting for the call.
void stopIfAbandoned();

} // namespace mublaslt
