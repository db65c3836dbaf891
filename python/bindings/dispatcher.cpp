#include "dispatcher.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>
#include <utility>

#include "base/log.h"
#include "handoff.h"
#include "loaded_bridge.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

/// For the start of a call, and for each branch of each variant.
constexpr int kMaxSiblings = 64;
constexpr std::size_t kMaxVariants = 1024;
constexpr std::size_t kMaxPlans = 1024;

/// Holds a `threading.RLock`, whose wait releases the GIL and heeds Ctrl-C.
class PythonLock {
 public:
  explicit PythonLock(const nb::object& lock) : release_(lock.attr("release")) {
    lock.attr("acquire")();
  }
  PythonLock(const PythonLock&) = delete;
  PythonLock& operator=(const PythonLock&) = delete;
  ~PythonLock() { Py_XDECREF(PyObject_CallNoArgs(release_.ptr())); }

 private:
  nb::object release_;
};

}  // namespace

/// What one call in flight needs for itself.
struct Dispatcher::Frame {
  explicit Frame(op::PlanCache<CallPlan>& cache) : plans(cache), executor(bridge()) {}

  Arguments arguments;
  Handoff handoff;
  /// The inputs' memory, while other threads, which may replace a weight, can run.
  RetainedStorages retained;
  op::PlanCache<CallPlan>::Reader plans;
  graph::Executor executor;
  std::shared_ptr<Variant> variant;
  std::vector<nb::object> inputs;
  std::vector<nb::object> made;
};

/// Borrows an idle frame, and returns it holding nothing of the caller's.
class Dispatcher::Lease {
 public:
  explicit Lease(Dispatcher& owner) : idle_(owner.idle_frames_) {
    if (idle_.empty()) idle_.push_back(std::make_unique<Frame>(owner.plans_));
    frame_ = std::move(idle_.back());
    idle_.pop_back();
  }
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease() {
    frame_->executor.release_outputs();
    frame_->arguments.release();
    frame_->handoff.release();
    frame_->retained.release();
    frame_->inputs.clear();
    frame_->made.clear();
    frame_->variant.reset();
    idle_.push_back(std::move(frame_));
  }

  Frame& operator*() const { return *frame_; }

 private:
  std::vector<std::unique_ptr<Frame>>& idle_;
  std::unique_ptr<Frame> frame_;
};

Dispatcher::Dispatcher(nb::object function, nb::object compiler)
    : function_(std::move(function)),
      compiler_(std::move(compiler)),
      expand_(compiler_.attr("expand")),
      plans_(kMaxPlans) {}

Dispatcher::~Dispatcher() = default;

nb::object Dispatcher::call(const PythonCall& call) {
  const std::int64_t settings = bridge().settings();
  if (settings == Bridge::kTraced) {
    // Whoever is tracing, Nock included, must see the operators.
    PyObject* result =
        PyObject_Vectorcall(function_.ptr(), call.values, call.positional, call.keywords);
    if (result == nullptr) throw nb::python_error();
    return nb::steal(result);
  }
  const Lease lease(*this);
  Frame& frame = *lease;
  for (;;) {
    read_inputs(frame, call, settings);
    const CallPlan* plan = find_cached(frame);
    if (plan == nullptr) plan = find_variant(frame, nullptr);
    if (plan == nullptr) plan = compile(frame, call);
    frame.variant->last_used = ++clock_;
    run(frame, *plan->plan);
    if (!frame.variant->ends_at_branch()) return finish(frame);
    frame.handoff.take(frame.executor, std::move(frame.variant));
  }
}

void Dispatcher::read_inputs(Frame& frame, const PythonCall& call, std::int64_t settings) {
  frame.arguments.read(call, settings, expand_);
  const Handoff& handoff = frame.handoff;
  if (!handoff.from()) return;
  frame.arguments.add_branch(handoff.from()->number(), handoff.answer());
  for (std::size_t at = 0; at < handoff.blocks().size(); ++at) {
    frame.arguments.add_bytes(handoff.blocks()[at], handoff.byte_counts()[at]);
  }
}

const Dispatcher::CallPlan* Dispatcher::find_cached(Frame& frame) {
  const CallPlan* plan = frame.plans.find(frame.arguments.key());
  if (plan == nullptr) return nullptr;
  frame.variant = plan->variant->shared_from_this();
  return frame.variant->bind_state(frame.arguments) ? plan : nullptr;
}

const Dispatcher::CallPlan* Dispatcher::find_variant(Frame& frame, std::string* why) {
  const std::vector<std::int64_t> structure = frame.arguments.structure();
  const std::vector<Layout> layouts = frame.arguments.layouts();
  // A copy, since checking state can run Python, and so another call.
  std::vector<std::shared_ptr<Variant>> candidates = variants_;
  std::erase_if(candidates,
                [&](const auto& variant) { return !variant->has_structure(structure); });
  std::ranges::sort(candidates, std::greater<>(), &Variant::last_used);
  for (std::shared_ptr<Variant>& variant : candidates) {
    std::unique_ptr<const graph::Plan> plan = make_plan(variant->program(), layouts, why);
    frame.variant = std::move(variant);
    if (plan && frame.variant->bind_state(frame.arguments, why) &&
        std::ranges::count(variants_, frame.variant) > 0) {
      return frame.plans.insert(frame.arguments.key(),
                                std::make_shared<CallPlan>(std::move(plan), frame.variant.get()));
    }
    why = nullptr;  // The variant used last is the one that the user expected to serve.
  }
  return nullptr;
}

const Dispatcher::CallPlan* Dispatcher::compile(Frame& frame, const PythonCall& call) {
  const PythonLock lock(compiler_.attr("lock"));
  const auto search = [&](std::string& why) {
    // Other threads ran meanwhile, and may have compiled this or moved an argument's memory.
    read_inputs(frame, call, bridge().settings());
    return find_variant(frame, &why);
  };
  std::string why;
  if (const CallPlan* plan = search(why)) return plan;

  nb::list positional;
  nb::dict keywords;
  nb::list tensors;
  PyObject* const* value = call.values;
  for (; value < call.values + call.positional; ++value) positional.append(nb::handle(*value));
  if (call.keywords != nullptr) {
    for (const nb::handle name : nb::handle(call.keywords)) keywords[name] = nb::handle(*value++);
  }
  for (const nb::object& tensor : frame.arguments.tensors()) tensors.append(tensor);
  const Variant* parent = frame.handoff.from().get();
  nb::object handoff = nb::none();
  if (parent != nullptr) {
    handoff = nb::make_tuple(parent->traced(), frame.handoff.answer(), frame.handoff.byte_counts());
  }
  auto variant = std::make_shared<Variant>(
      compiler_.attr("compile")(nb::tuple(positional), keywords, tensors, handoff, why),
      frame.arguments, parent);
  variant->last_used = ++clock_;
  make_room_for(*variant);
  variants_.push_back(std::move(variant));

  if (const CallPlan* plan = search(why)) return plan;
  fail(ErrorKind::kRuntime,
       "the model or its arguments changed while it was being compiled: ", why);
}

void Dispatcher::make_room_for(const Variant& added) {
  const auto is_sibling = [&](const auto& variant) { return variant->parent() == added.parent(); };
  const bool is_crowded = std::ranges::count_if(variants_, is_sibling) >= kMaxSiblings;
  if (!is_crowded && variants_.size() < kMaxVariants) return;
  log(LogLevel::kWarning, "a model has too many variants, so the least recently used one is ",
      "dropped; explain() says why each was compiled");
  const auto coldness = [&](const auto& variant) {
    return std::pair(is_crowded && !is_sibling(variant), variant->last_used);
  };
  // What follows a dropped variant goes with it. A variant always comes after its parent.
  const std::int64_t coldest = (*std::ranges::min_element(variants_, {}, coldness))->number();
  std::set<std::int64_t> dropped;
  const std::vector<std::shared_ptr<Variant>> before = std::exchange(variants_, {});
  for (const std::shared_ptr<Variant>& variant : before) {
    if (variant->number() == coldest || dropped.contains(variant->parent())) {
      dropped.insert(variant->number());
    } else {
      variants_.push_back(variant);
    }
  }
  plans_.clear();
  for (const auto& frame : idle_frames_) frame->plans = op::PlanCache<CallPlan>::Reader(plans_);
}

void Dispatcher::run(Frame& frame, const graph::Plan& plan) {
  if (frame.variant->needs_input_objects()) {
    frame.inputs = frame.arguments.tensors();
    frame.inputs.resize(frame.arguments.count());  // What is handed over has no objects.
    for (PyObject* weight : frame.variant->weights()) frame.inputs.push_back(nb::borrow(weight));
    for (const int input : plan.program->written_inputs) {
      if (frame.inputs[input].is_valid()) bridge().mark_written(frame.inputs[input].ptr());
    }
  }
  if (plan.is_brief) return frame.executor.run(plan, frame.arguments.memory());
  frame.retained.keep(frame.arguments.memory());
  const nb::gil_scoped_release unlocked;
  frame.executor.run(plan, frame.arguments.memory());
}

nb::object Dispatcher::finish(Frame& frame) {
  frame.variant->recipe().make(frame.executor, frame.inputs, frame.made);
  // A trace on another thread would take these writes for its own.
  std::optional<PythonLock> lock;
  if (frame.variant->writes_state()) lock.emplace(compiler_.attr("lock"));
  return frame.variant->finish(frame.made);
}

nb::list Dispatcher::variants() const {
  nb::list traced;
  for (const auto& variant : variants_) traced.append(variant->traced());
  return traced;
}

int Dispatcher::traverse(visitproc visit, void* arg) const {
  for (const nb::object* object : {&function_, &compiler_, &expand_}) Py_VISIT(object->ptr());
  for (const auto& variant : variants_) {
    if (const int stopped = variant->traverse(visit, arg); stopped != 0) return stopped;
  }
  return 0;
}

}  // namespace nock::python
