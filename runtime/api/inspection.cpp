// The C ABI's options, algorithms and measurements.
#include "instance/instance.h"
#include "matmul/plan_cache.h"
#include "support/json.h"
#include "support/lock.h"

#include <algorithm>
#include <cmath>

using namespace mublasltrt;

namespace {

mublasltrt_instance &given(mublasltrt_instance *instance) {
  require(instance, "the instance is null");
  return *instance;
}

// The GEMM that does most of a site's work, or null.
const PlannedGemm *mainGemm(const Site &site) {
  return site.lastPlan && !site.lastPlan->gemms.empty()
             ? &site.lastPlan->gemms.front()
             : nullptr;
}

JsonObject siteJson(const Site &site, int64_t index) {
  JsonObject json;
  json.integer("site", index).text("location", site.location);
  const PlannedGemm *planned = mainGemm(site);
  if (!planned)
    return json.null("problem")
        .null("route")
        .null("selected")
        .array("algorithms", {});
  const Algorithms &algorithms = *planned->algorithms;
  std::vector<JsonObject> items;
  for (int item = 0; item < algorithms.gemm->candidateCount(); ++item)
    items.push_back(
        JsonObject()
            .integer("workspace_bytes", algorithms.gemm->workspaceBytes[item])
            .real("time_us", size_t(item) < algorithms.microseconds.size()
                                 ? algorithms.microseconds[item]
                                 : NAN));
  json.text("problem", summaryOf(planned->spec))
      .text("route", site.lastPlan->routeName);
  const int selected = algorithms.choiceFor(site);
  if (selected < algorithms.gemm->candidateCount())
    json.integer("selected", selected);
  else
    json.null("selected");
  return json.array("algorithms", items);
}

void setPreference(mublasltrt_instance &instance, int which, int64_t value) {
  const auto lock = lockState();
  require(instance.counters.calls == 0,
          "this option must be set before the instance's first call");
  for (Site &site : instance.sites)
    site.attributes[which] = value;
}

} // namespace

mublasltrt_status mublasltrt_instance_set_option(mublasltrt_instance *instance,
                                                 int32_t option,
                                                 int64_t value) {
  return guarded([&] {
    if (option == MUBLASLTRT_OPTION_WORKSPACE_LIMIT) {
      require(value >= 0, "a workspace limit cannot be ", value);
      return setPreference(given(instance), preference::workspaceLimit,
                           std::min(value, INT64_MAX - 1) + 1);
    }
    if (option == MUBLASLTRT_OPTION_ALGORITHM_COUNT) {
      require(value >= 1 && value <= mostCandidates,
              "the number of algorithms must be from 1 to ", mostCandidates,
              ", not ", value);
      return setPreference(given(instance), preference::algorithmCount, value);
    }
    if (option == MUBLASLTRT_OPTION_IMPLEMENTATION_MASK)
      return setPreference(given(instance), preference::implementationMask,
                           value);
    require(value == 0 || value == 1, "an option must be 0 or 1, not ", value);
    if (option == MUBLASLTRT_OPTION_AUTOTUNE)
      given(instance).autotune = value;
    else if (option == MUBLASLTRT_OPTION_PROFILE)
      given(instance).profiling = value;
    else if (option == MUBLASLTRT_OPTION_GRAPHS)
      given(instance).graphs = value;
    else
      fail(MUBLASLTRT_INVALID_ARGUMENT, "unknown option ", option);
    ++instance->revision;
  });
}

const char *mublasltrt_instance_counters(mublasltrt_instance *instance) {
  return guardedJson([&] {
    const auto lock = lockState();
    return given(instance).counters.json();
  });
}

const char *mublasltrt_instance_profile(mublasltrt_instance *instance) {
  return guardedJson([&] {
    const auto lock = lockState();
    return given(instance).profile.takeJson();
  });
}

void mublasltrt_observe(mublasltrt_observer observer, void *user) {
  threadObserver() = {observer, user};
}

const char *mublasltrt_instance_matmuls(mublasltrt_instance *instance) {
  return guardedJson([&] {
    const auto lock = lockState();
    std::vector<JsonObject> items;
    for (const Site &site : given(instance).sites)
      items.push_back(siteJson(site, items.size()));
    return jsonArray(items);
  });
}

mublasltrt_status
mublasltrt_instance_select_algorithm(mublasltrt_instance *instance,
                                     int32_t site, int32_t algorithm) {
  return guarded([&] {
    require(size_t(site) < given(instance).sites.size(),
            "there is no matmul site ", site);
    const auto lock = lockState();
    const PlannedGemm *planned = mainGemm(instance->sites[site]);
    const int count = planned ? planned->algorithms->gemm->candidateCount() : 0;
    require(algorithm >= -1 && algorithm < count, "there is no algorithm ",
            algorithm, ": matmul site ", site, " has ", count,
            planned ? "" : " until it has run");
    instance->sites[site].selected = algorithm;
    ++instance->revision;
  });
}

const char *mublasltrt_plan_cache_info(void) {
  return guardedJson([] { return PlanCache::get().json(); });
}

void mublasltrt_plan_cache_clear(void) {
  guarded([] { PlanCache::get().clear(); });
}

void mublasltrt_plan_cache_enable(int32_t enabled) {
  guarded([&] { PlanCache::get().enable(enabled); });
}
