#include "matmul/execute.h"

#include "matmul/kernels/one_row.h"
#include "matmul/plan_cache.h"
#include "matmul/planner/planner.h"
#include "matmul/run_plan.h"
#include "matmul/tuning/tuning_file.h"
#include "support/lock.h"

namespace mublasltrt {
namespace {

// Everything about the arrays that a plan depends on.
void writeLayoutKey(const OperandArrays &arrays, int64_t present,
                    const Device &device, std::vector<int64_t> &key) {
  key.clear();
  key.push_back(present << 2 | int(aliasingOf(arrays)));
  for (int64_t left = present; left; left &= left - 1) {
    const int which = __builtin_ctzll(left);
    const Array &array = *arrays[which];
    const bool onHost = role::isHostFactor(which);
    key.push_back((onHost ? 0 : alignmentClass(array, device)) << 16 |
                  array.type << 8 | array.rank);
    for (int axis = 0; axis < array.rank; ++axis) {
      key.push_back(array.sizes[axis]);
      key.push_back(array.sizes[axis] == 1 ? 0 : array.strides[axis]);
    }
  }
}

std::string signatureOf(const Plan &plan) {
  std::string signature;
  for (const PlannedGemm &planned : plan.gemms)
    signature += signatureOf(planned.spec) + "\n";
  return signature;
}

void findAlgorithms(Target &target, Plan &plan) {
  for (PlannedGemm &planned : plan.gemms) {
    auto algorithms = std::make_shared<Algorithms>();
    algorithms->gemm = withOneRowKernel(target, planned.spec,
                                        target.device.makeGemm(planned.spec));
    const int count = algorithms->gemm->candidateCount();
    const int listed = count - algorithms->gemm->additions;
    algorithms->choice = algorithms->gemm->preferred;
    algorithms->tuned = count <= 1;
    // A choice may have been made among the heuristic's candidates alone.
    for (int among = count; among >= listed && !algorithms->tuned; --among)
      if (const auto stored =
              TuningFile::of(target).find(signatureOf(planned.spec), among)) {
        algorithms->choice = *stored;
        algorithms->tuned = true;
      }
    planned.algorithms = std::move(algorithms);
  }
}

// Tries the routes in turn. `refused` is a kept plan that has just failed.
std::shared_ptr<const Plan> planAndRun(MatmulContext &call, const Site &site,
                                       const OperandArrays &arrays,
                                       const Plan *refused,
                                       std::string firstRefusal) {
  std::set<std::string> tried;
  std::string routeNames;
  if (refused)
    tried.insert(signatureOf(*refused));
  for (size_t route = 0; route < routeCount; ++route) {
    auto plan = std::make_shared<Plan>(
        makePlan(site.attributes, arrays, call.target, route));
    if (!tried.insert(signatureOf(*plan)).second)
      continue;
    plan->layoutKey = call.layoutKey;
    plan->generation = PlanCache::get().generation();
    findAlgorithms(call.target, *plan);
    const auto refusal = runPlan(call, site, *plan, arrays);
    if (!refusal)
      return plan;
    if (firstRefusal.empty())
      firstRefusal = *refusal;
    else
      routeNames += concat("; ", plan->routeName);
  }
  fail(MUBLASLTRT_NOT_SUPPORTED, firstRefusal,
       ". Also refused: every other candidate; no algorithm", routeNames);
}

void keep(MatmulContext &call, int32_t index,
          std::shared_ptr<const Plan> plan) {
  call.lastPlans[index] = plan;
  const auto lock = lockState();
  call.sites[index].lastPlan.swap(plan);
}

void run(MatmulContext &call, int32_t index, const OperandArrays &arrays) {
  const Site &site = call.sites[index];
  PlanCache &cache = PlanCache::get();
  const auto key = [&] {
    return PlanCache::Key(&call.device, site.attributes, call.layoutKey);
  };
  const Plan *plan = call.lastPlans[index].get();
  if (plan && plan->layoutKey == call.layoutKey &&
      plan->generation == cache.generation()) {
    ++call.planHits;
  } else {
    auto found = cache.find(key());
    plan = found.get();
    if (found)
      keep(call, index, std::move(found));
  }
  std::optional<std::string> refusal;
  if (plan && !(refusal = runPlan(call, site, *plan, arrays)))
    return;
  auto made = planAndRun(call, site, arrays, plan, refusal.value_or(""));
  cache.store(key(), made);
  keep(call, index, std::move(made));
}

std::string contextOf(const MatmulContext &call, const Site &site,
                      const OperandArrays &arrays) {
  std::string operands;
  for (int which = 0; which < operandCount; ++which)
    if (arrays[which])
      operands += concat(operands.empty() ? "" : ", ", roleName(which), " ",
                         layoutText(*arrays[which]));
  return concat(site.location, site.location.empty() ? "" : ": ", "matmul on ",
                call.target.name, " (", operands, "): ");
}

} // namespace

void executeMatmul(MatmulContext &call, int32_t site, int64_t present,
                   const mublasltrt_array *operands) {
  require(size_t(site) < call.lastPlans.size(), "there is no matmul site ",
          site);
  require(present >> operandCount == 0, "a matmul has an unknown operand");
  OperandArrays arrays = {};
  for (int64_t left = present; left; left &= left - 1) {
    validate(*operands);
    const int which = __builtin_ctzll(left);
    if (!operands->data && elementCount(*operands))
      fail(MUBLASLTRT_INVALID_ARGUMENT, "a matmul's ", roleName(which),
           " has a null pointer");
    arrays[which] = operands++;
  }
  try {
    writeLayoutKey(arrays, present, call.device, call.layoutKey);
    run(call, site, arrays);
  } catch (const Error &error) {
    fail(error.status, contextOf(call, call.sites[site], arrays), error.what());
  }
}

} // namespace mublasltrt
