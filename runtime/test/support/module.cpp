#include "module.h"

#include "../host/harness.h"
#include "support/files.h"

#include <dlfcn.h>
#include <filesystem>

using namespace mublasltrt;

namespace {

thread_local const Module::Describe *currentDescribe;
thread_local const Module::Body *currentBody;

mublasltrt_status describeCurrent(mublasltrt_instance *instance) {
  if (*currentDescribe)
    (*currentDescribe)(instance);
  return MUBLASLTRT_OK;
}

mublasltrt_status runCurrent(mublasltrt_call *call, const Array *arguments,
                             int32_t) {
  (*currentBody)(call, arguments);
  return mublasltrt_call_status(call);
}

struct Caller {
  const std::vector<Tensor> &results;
  const Module &module;
};

void *givenResult(void *user, int32_t index, const Array *) {
  return static_cast<Caller *>(user)->results[index].array.data;
}

void *lentScratch(void *user, int64_t bytes) {
  return static_cast<Caller *>(user)->module.lend(bytes);
}

} // namespace

Module::Module(const Describe &describe, int32_t flags)
    : module(new mublasltrt_module{MUBLASLTRT_ABI_VERSION, flags, nullptr,
                                   describeCurrent}) {
  currentDescribe = &describe;
  mublasltrt_instance *made = nullptr;
  succeed(mublasltrt_instance_create(module.get(), 0, &made));
  instance.reset(made, mublasltrt_instance_destroy);
}

void Module::run(const Body &body, const std::vector<Array> &arguments,
                 const std::vector<Tensor> &results, void *stream, bool wait) {
  currentBody = &body;
  std::vector<Array> made(results.size());
  Caller caller{results, *this};
  const mublasltrt_call_options options{stream, givenResult, &caller};
  succeed(mublasltrt_invoke_with_allocator(
      get(), runCurrent, arguments.data(), arguments.size(), made.data(),
      made.size(), &options, lend ? lentScratch : nullptr, lendsToGraphs));
  if (wait)
    succeed(mublasltrt_synchronize(nullptr, 0, stream));
}

int64_t Module::counter(const std::string &name) const {
  return jsonInteger(mublasltrt_instance_counters(get()), name);
}

int64_t jsonInteger(const std::string &json, const std::string &key) {
  const size_t at = json.find('"' + key + "\": ");
  CHECK(at != std::string::npos);
  return std::stoll(json.substr(at + key.size() + 4));
}

bool contains(const std::string &text, const std::string &part) {
  if (text.find(part) == std::string::npos)
    testContext += " in: " + text;
  return text.find(part) != std::string::npos;
}

std::string failureOf(mublasltrt_status status,
                      const std::function<void()> &action) {
  try {
    action();
  } catch (const Error &error) {
    if (error.status != status)
      throw;
    return error.what();
  }
  throw std::runtime_error(concat("there was no failure of status ", status));
}

Gpu &gpu() {
  static Device *device = [] {
    succeed(mublasltrt_target_check(nullptr));
    const std::string target = environment("MUBLASLT_TARGET");
    void *library = dlopen(concat(environment("MUBLASLT_BACKEND_DIR"),
                                  "/libmublasltrt_", target, ".so")
                               .c_str(),
                           RTLD_NOW);
    CHECK(library);
    return reinterpret_cast<decltype(&mublasltrt_backend_open)>(
        dlsym(library, "mublasltrt_backend_open"))(target.c_str(), 0);
  }();
  return *device->gpu;
}

Handle newStream() { return onDevice() ? gpu().createStream() : nullptr; }

FreshCache::FreshCache()
    : folder(std::filesystem::temp_directory_path() / "mublaslt-test-XXXXXX"),
      previous(environment("MUBLASLT_CACHE_DIR")) {
  CHECK(mkdtemp(folder.data()));
  setenv("MUBLASLT_CACHE_DIR", folder.c_str(), 1);
  mublasltrt_plan_cache_clear();
}

FreshCache::~FreshCache() {
  std::filesystem::remove_all(folder);
  setenv("MUBLASLT_CACHE_DIR", previous.c_str(), 1);
  mublasltrt_plan_cache_clear();
}
