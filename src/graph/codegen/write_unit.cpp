#include "graph/codegen/write_unit.h"

#include <set>
#include <unordered_map>

namespace nock::graph {

Unit write_unit(const Schedule& schedule) {
  Unit unit;
  std::set<std::string_view> headers = {"cast", "math", "reduce"};
  std::unordered_map<std::string, std::string> symbol_of_body;
  std::string functions;
  for (const Step& step : schedule.steps) {
    Unit::Entry& entry = unit.entries.emplace_back();
    if (!schedule.is_kernel(step)) continue;
    KernelSource kernel = write_kernel(schedule, step);
    const auto [known, is_new] =
        symbol_of_body.try_emplace(kernel.body, concat("kernel", symbol_of_body.size()));
    if (is_new) {
      headers.insert(kernel.header);
      functions += concat("\n// ", kernel.summary, "\nNOCK_KERNEL ", known->second, kernel.body);
    }
    entry = {known->second, std::move(kernel.summary), std::move(kernel.facts)};
  }
  if (functions.empty()) return unit;
  for (const std::string_view header : headers) {
    unit.source += concat("#include <nock/kernel/", header, ".h>\n");
  }
  unit.source += "\nusing namespace nock::kernel;\n" + functions;
  return unit;
}

}  // namespace nock::graph
