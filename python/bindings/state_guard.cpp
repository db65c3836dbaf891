#include "state_guard.h"

#include <cstdint>
#include <cstring>
#include <utility>

namespace nb = nanobind;

namespace nock::python {
namespace {

std::uintptr_t load(const void* address) {
  std::uintptr_t word = 0;
  std::memcpy(&word, address, sizeof(word));
  return word;
}

template <typename Checks>
bool all_hold(const Checks& checks, StateValues& values, std::string* why) {
  for (const auto& check : checks) {
    if (!check->holds(values, why)) return false;
  }
  return values.resolve_tensors(why);
}

}  // namespace

StateGuard::StateGuard(const nb::type_object& tensor_type, const nb::tuple& value_types)
    : values_(tensor_type, value_types) {}

StateGuard::~StateGuard() = default;

bool StateGuard::holds() {
  // No branch for each word, so that the loads overlap.
  std::uintptr_t moved = 0;
#pragma GCC unroll 4
  for (const StateWord& word : words_) moved |= load(word.address) ^ word.expected;
  return finished_ && (moved == 0 || recheck_moved()) && all_hold(polled_, values_, nullptr);
}

bool StateGuard::recheck_moved() {
  for (std::size_t index = 0; index < words_.size(); ++index) {
    StateWord& word = words_[index];
    const std::uintptr_t now = load(word.address);
    if (now == word.expected) continue;
    if (!word_checks_[index]->holds(values_, nullptr)) return false;
    // An equal value at a new address is not kept alive, so that address could be used again.
    if (word_checks_[index]->words_are_counters()) word.expected = now;
  }
  return true;
}

std::string StateGuard::failure() {
  if (!finished_) return "the guard is not complete";
  std::string why;
  return all_hold(checks_, values_, &why) ? "" : why;
}

void StateGuard::replay(PyObject* values) { apply_writes(writes_, values); }

void StateGuard::add(std::unique_ptr<StateCheck> check) {
  const std::vector<StateWord> words = check->words();
  if (words.empty()) polled_.push_back(check.get());
  for (const StateWord& word : words) {
    words_.push_back(word);
    word_checks_.push_back(check.get());
  }
  checks_.push_back(std::move(check));
}

void StateGuard::finish(const nb::list& used, const nb::list& pinned,
                        std::vector<StateWrite> writes) {
  if (finished_) throw nb::value_error("this guard is already finished");
  values_.select_tensors(used, pinned);
  writes_ = std::move(writes);
  for (const StateWrite& write : writes_) {
    values_.keep(write.container);
    values_.keep(write.key);
  }
  has_writes_ = !writes_.empty();
  finished_ = true;
}

void StateGuard::clear() {
  finished_ = has_writes_ = false;
  words_.clear();
  word_checks_.clear();
  polled_.clear();
  checks_.clear();
  writes_.clear();
  values_.clear();
}

}  // namespace nock::python
