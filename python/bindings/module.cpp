#include <nanobind/nanobind.h>

#include "compiled_type.h"
#include "graph_bindings.h"
#include "loaded_bridge.h"
#include "state_guard.h"

NB_MODULE(_native, module) {
  using namespace nock::python;
  // Models commonly live until the interpreter ends, which is no leak.
  nanobind::set_leak_warnings(false);
  module.attr("VERSION") = NOCK_VERSION;
  bind_bridge(module);
  bind_graph(module);
  bind_state(module);
  bind_compiled(module);
}
