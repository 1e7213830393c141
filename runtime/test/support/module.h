// A compiled module's part, played by lambdas.
#pragma once

#include "backends/device.h"
#include "support/error.h"
#include "tensor.h"

class Module {
public:
  using Describe = std::function<void(mublasltrt_instance *)>;
  using Body = std::function<void(mublasltrt_call *, const Array *)>;

  explicit Module(const Describe &describe = {}, int32_t flags = 0);

  // Results are the given tensors. Waits for the stream, unless told not to.
  void run(const Body &body, const std::vector<Array> &arguments = {},
           const std::vector<Tensor> &results = {}, void *stream = nullptr,
           bool wait = true);

  int64_t counter(const std::string &name) const;
  mublasltrt_instance *get() const { return instance.get(); }

  const std::shared_ptr<mublasltrt_module> module;
  // If it is set, calls borrow their scratch memory from it.
  std::function<void *(int64_t bytes)> lend;
  bool lendsToGraphs = false;

private:
  std::shared_ptr<mublasltrt_instance> instance;
};

// The first value of that key.
int64_t jsonInteger(const std::string &json, const std::string &key);
bool contains(const std::string &text, const std::string &part);

// The message of the failure, which must have that status.
std::string failureOf(mublasltrt_status status,
                      const std::function<void()> &action);

// The device's streams and graphs, as a framework would use them.
mublasltrt::Gpu &gpu();
// The default stream on the host.
mublasltrt::Handle newStream();

// Points the cache at a new folder, and empties the plan cache.
class FreshCache {
public:
  FreshCache();
  ~FreshCache();

  std::string folder;

private:
  std::string previous;
};
