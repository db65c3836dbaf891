#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "state_values.h"

namespace nock::python {

/// A version counter or a pointer. While it is as expected, its check need not run.
struct StateWord {
  const void* address;
  std::uintptr_t expected;
};

/// What a guard expects of one container. Its references are owned by the `StateValues`.
class StateCheck {
 public:
  virtual ~StateCheck() = default;

  /// On failure, explains in `why` unless that is null.
  virtual bool holds(StateValues& values, std::string* why) const = 0;

  /// Words of which one must change before the answer can. With none, it is asked on every call.
  virtual std::vector<StateWord> words() const { return {}; }
  virtual bool words_are_counters() const { return false; }
};

/// Named entries of a dict or a `threading.local`: `entries` as given, none of `absent`, and no
/// key of `shared_absent` (a set that many checks share) unless it is in the set `exempt`.
/// Entries are called `place.key` if `attributes`, else `place[key]`.
std::unique_ptr<StateCheck> check_entries(StateValues& values, nanobind::handle container,
                                          std::string place, bool attributes,
                                          const nanobind::dict& entries,
                                          const nanobind::list& absent,
                                          const nanobind::frozenset& shared_absent,
                                          const nanobind::frozenset& exempt);

/// A dict or a `threading.local` holds exactly `entries`, in their order.
std::unique_ptr<StateCheck> check_mapping(StateValues& values, nanobind::handle container,
                                          std::string place, bool attributes,
                                          const nanobind::dict& entries);

/// A field (see `field_address`) holds the one item of `value`, or nothing if that is empty.
std::unique_ptr<StateCheck> check_field(StateValues& values, nanobind::handle owner,
                                        std::string place, nanobind::handle field,
                                        const nanobind::tuple& value);

/// A list or a deque holds exactly `items`.
std::unique_ptr<StateCheck> check_sequence(StateValues& values, nanobind::handle sequence,
                                           std::string place, const nanobind::list& items);

std::unique_ptr<StateCheck> check_set(StateValues& values, nanobind::handle set, std::string place,
                                      const nanobind::frozenset& members);

/// An array keeps its present format and shape, and holds `contents` (in row-major order).
std::unique_ptr<StateCheck> check_buffer(StateValues& values, nanobind::handle array,
                                         std::string place, const nanobind::bytes& contents);

}  // namespace nock::python
