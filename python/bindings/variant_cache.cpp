#include "variant_cache.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/log.h"

namespace nock::python {
namespace {

/// For the start of a call, and for the branch of each variant.
constexpr int kMaxSiblings = 64;
constexpr std::size_t kMaxVariants = 1024;
constexpr std::size_t kMaxPlans = 1024;

}  // namespace

VariantCache::VariantCache() : plans_(kMaxPlans) {}

VariantCache::Match VariantCache::find(Reader& reader, Arguments& arguments, std::string* why) {
  Match match;
  if (const CallPlan* cached = reader.find(arguments.key())) {
    match = {cached->plan.get(), cached->variant->shared_from_this()};
  }
  if (!match.variant || !match.variant->bind_state(arguments)) {
    match = search(reader, arguments, why);
  }
  if (match.variant) match.variant->last_used = ++clock_;
  return match;
}

VariantCache::Match VariantCache::search(Reader& reader, Arguments& arguments, std::string* why) {
  const std::vector<std::int64_t> structure = arguments.structure();
  const std::vector<Layout> layouts = arguments.layouts();
  // A copy, since checking state can run Python, and so another call.
  std::vector<std::shared_ptr<Variant>> candidates;
  std::ranges::copy_if(variants_, std::back_inserter(candidates),
                       [&](const auto& variant) { return variant->has_structure(structure); });
  std::ranges::sort(candidates, std::greater<>(), &Variant::last_used);
  for (std::shared_ptr<Variant>& variant : candidates) {
    std::unique_ptr<const graph::Plan> plan = make_plan(variant->program(), layouts, why);
    if (plan && variant->bind_state(arguments, why) && std::ranges::count(variants_, variant) > 0) {
      const CallPlan* cached = reader.insert(
          arguments.key(), std::make_shared<CallPlan>(std::move(plan), variant.get()));
      return {cached->plan.get(), std::move(variant)};
    }
    why = nullptr;
  }
  return {};
}

bool VariantCache::add(std::shared_ptr<Variant> variant) {
  variant->last_used = ++clock_;
  const std::int64_t parent = variant->parent();
  variants_.push_back(std::move(variant));
  const bool is_crowded = std::ranges::count(variants_, parent, &Variant::parent) > kMaxSiblings;
  if (!is_crowded && variants_.size() <= kMaxVariants) return false;

  log(LogLevel::kWarning, "a model has too many variants, so the least recently used one is ",
      "dropped; explain() says why each was compiled");
  const auto coldness = [&](const auto& other) {
    return std::pair(is_crowded && other->parent() != parent, other->last_used);
  };
  const std::int64_t coldest = (*std::ranges::min_element(variants_, {}, coldness))->number();
  // What follows a dropped variant goes with it. A variant always comes after its parent.
  std::set<std::int64_t> dropped;
  const std::vector<std::shared_ptr<Variant>> before = std::exchange(variants_, {});
  for (const std::shared_ptr<Variant>& other : before) {
    if (other->number() == coldest || dropped.contains(other->parent())) {
      dropped.insert(other->number());
    } else {
      variants_.push_back(other);
    }
  }
  plans_.clear();
  return true;
}

}  // namespace nock::python
