// The part of a call that runs matmuls: the instance's sites, and their plans.
#pragma once

#include "device/call_context.h"
#include "matmul/plan/site.h"

#include <deque>

namespace mublasltrt {

struct MatmulContext : CallContext {
  MatmulContext(CallContext context, std::deque<Site> &sites,
                const std::atomic<bool> &autotune,
                const std::atomic<bool> &graphs)
      : CallContext(std::move(context)), sites(sites), autotune(autotune),
        graphs(graphs), lastPlans(sites.size()) {}

  std::deque<Site> &sites;
  const std::atomic<bool> &autotune, &graphs;
  int64_t planHits = 0; // Of the execution in progress.

  // Kept between executions.
  std::vector<std::shared_ptr<const Plan>> lastPlans; // By site.
  std::vector<int64_t> layoutKey;
};

} // namespace mublasltrt
