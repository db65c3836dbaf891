/// The exact operations on f32, f64, i32 and i64. Each takes scalars or vectors, all of one type.
#pragma once

#include "nock/kernel/division.h"    // IWYU pragma: export
#include "nock/kernel/elementary.h"  // IWYU pragma: export
#include "nock/kernel/logic.h"       // IWYU pragma: export
