#pragma once

#include <memory>
#include <string>
#include <vector>

#include "variant.h"

namespace nock::python {

/// A model's variants, bounded, and the plans made of them. Every method needs the GIL.
class VariantCache {
  struct CallPlan {
    std::unique_ptr<const graph::Plan> plan;
    Variant* variant;  ///< Valid while the plan is in the cache.
  };

 public:
  using Reader = op::PlanCache<CallPlan>::Reader;

  /// The plan stays valid until the reader is next used.
  struct Match {
    const graph::Plan* plan = nullptr;
    std::shared_ptr<Variant> variant;
  };

  VariantCache();

  Reader new_reader() { return Reader(plans_); }

  /// Finds a variant whose guards all hold, and appends its weights' memory to the arguments'.
  /// If there is none, says in `why`, if it is given, what failed for the one used last.
  Match find(Reader& reader, Arguments& arguments, std::string* why = nullptr);

  /// Returns whether others were dropped for it. Their code is freed once no reader holds it.
  bool add(std::shared_ptr<Variant> variant);

  const std::vector<std::shared_ptr<Variant>>& all() const { return variants_; }

 private:
  Match search(Reader& reader, Arguments& arguments, std::string* why);

  std::vector<std::shared_ptr<Variant>> variants_;
  op::PlanCache<CallPlan> plans_;
  std::uint64_t clock_ = 0;
};

}  // namespace nock::python
