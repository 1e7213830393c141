#include "PythonChild.h"

#include "PassBridge.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

#include <cstring>
#include <dlfcn.h>
#include <mutex>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utility>

using namespace llvm;
using namespace mlir::mublaslt;
namespace fs = sys::fs;
namespace path = sys::path;

namespace {

/// Prefers the packages beside the plugin, and never the working directory's.
constexpr const char *childProgram = R"(
import os, struct, sys
sys.path[:] = [sys.argv.pop(1), *filter(None, sys.path)]
try:
    from mublaslt_passes import bridge
except ImportError as error:
    reason = os.fsencode(f"{sys.executable} lacks mublaslt-mlir ({error}); "
                         "set MUBLASLT_PYTHON to a Python that has it")
    os.write(0, struct.pack("=QQ", 0, len(reason)) + reason)
    sys.exit(1)
bridge.main()
)";

/// The packages are in PREFIX/lib/python3.N/site-packages, which belongs to
/// PREFIX/bin/python3.N or, for a user's or system's packages, one on PATH.
Expected<std::string> findPython(StringRef packages) {
  if (const char *chosen = getenv("MUBLASLT_PYTHON"); chosen && *chosen)
    return errorOrToExpected(sys::findProgramByName(chosen));
  StringRef library = path::parent_path(packages);
  StringRef name = path::filename(library);
  if (name.starts_with("python3")) {
    StringRef prefix = path::parent_path(path::parent_path(library));
    for (StringRef candidate : {name, StringRef("python3")}) {
      std::string python = (prefix + "/bin/" + candidate).str();
      if (fs::can_execute(python))
        return python;
    }
  } else {
    name = "python3";
  }
  return errorOrToExpected(sys::findProgramByName(name));
}

/// Its standard input is a socket, on which `bridge.main` reads and replies.
class Child {
public:
  ~Child() { stop(); }

  Expected<std::string> call(ArrayRef<std::string> command, StringRef data) {
    std::lock_guard lock(mutex);
    if (!process)
      if (Error error = start())
        return error;
    std::string words = join(command, StringRef("\0", 1));
    uint64_t sizes[] = {words.size(), data.size()};
    if (!send({reinterpret_cast<char *>(sizes), sizeof sizes}) ||
        !send(words) || !send(data))
      return ended();
    return reply();
  }

private:
  Error start() {
    std::string packages =
        path::parent_path(path::parent_path(pluginDirectory())).str();
    if (Error error = findPython(packages).moveInto(python))
      return createStringError("cannot find Python; set MUBLASLT_PYTHON: " +
                               toString(std::move(error)));
    const char *arguments[] = {python.c_str(),  "-c",
                               childProgram,    packages.c_str(),
                               protocolVersion, nullptr};
    if (int error = spawn(arguments))
      return createStringError("cannot start " + python + ": " +
                               sys::StrError(error));
    // Its first reply says whether it can serve.
    Error error = reply().takeError();
    if (error)
      stop();
    return error;
  }

  /// Returns 0 or an errno.
  int spawn(const char **arguments) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
      return errno;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    pid_t started = 0;
    int error = posix_spawn_file_actions_adddup2(&actions, ends[1], 0);
    if (!error)
      error = posix_spawn(&started, arguments[0], &actions, nullptr,
                          const_cast<char **>(arguments), environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (error) {
      close(ends[0]);
      return error;
    }
    process = started;
    socket = ends[0];
    return 0;
  }

  /// Returns its wait status. It exits when the socket ends.
  int stop() {
    int status = 0;
    if (!process)
      return status;
    shutdown(socket, SHUT_RDWR);
    close(socket);
    sys::RetryAfterSignal(-1, waitpid, std::exchange(process, 0), &status, 0);
    return status;
  }

  Error ended() {
    int status = stop();
    if (WIFSIGNALED(status))
      return createStringError(python +
                               " failed: " + strsignal(WTERMSIG(status)));
    return createStringError(python + " gave no reply, and exited with " +
                             Twine(WEXITSTATUS(status)));
  }

  Expected<std::string> reply() {
    struct {
      uint64_t worked, size;
    } header;
    if (!receive(reinterpret_cast<char *>(&header), sizeof header))
      return ended();
    std::string content(header.size, '\0');
    if (!receive(content.data(), content.size()))
      return ended();
    if (!header.worked)
      return createStringError(std::move(content));
    return content;
  }

  bool send(StringRef data) {
    while (!data.empty()) {
      ssize_t sent = sys::RetryAfterSignal(-1, ::send, socket, data.data(),
                                           data.size(), MSG_NOSIGNAL);
      if (sent < 0)
        return false;
      data = data.drop_front(sent);
    }
    return true;
  }

  bool receive(char *to, size_t size) {
    for (ssize_t got; size > 0; to += got, size -= got)
      if ((got = sys::RetryAfterSignal(-1, ::recv, socket, to, size, 0)) <= 0)
        return false;
    return true;
  }

  std::mutex mutex;
  std::string python;
  pid_t process = 0;
  int socket = -1;
};

} // namespace

std::string mlir::mublaslt::pluginDirectory() {
  Dl_info self;
  dladdr(reinterpret_cast<void *>(&findPython), &self);
  SmallString<256> file(self.dli_fname);
  // Links stay unresolved where they can: an environment may be made of them.
  if (fs::is_symlink_file(file))
    (void)fs::real_path(self.dli_fname, file);
  (void)fs::make_absolute(file);
  path::remove_dots(file, /*remove_dot_dot=*/true);
  return path::parent_path(file).str();
}

Expected<std::string> mlir::mublaslt::callChild(ArrayRef<std::string> command,
                                                StringRef data) {
  static Child child;
  return child.call(command, data);
}
