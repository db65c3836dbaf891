/// Transcendental functions of f32 and f64, for scalars and vectors. A scalar gets the same bits
/// as a lane of a vector. docs/numerics.md lists the error bounds.
#pragma once

#include "nock/kernel/exponential.h"            // IWYU pragma: export
#include "nock/kernel/inverse_trigonometric.h"  // IWYU pragma: export
#include "nock/kernel/libm.h"                   // IWYU pragma: export
#include "nock/kernel/logarithm.h"              // IWYU pragma: export
#include "nock/kernel/power.h"                  // IWYU pragma: export
#include "nock/kernel/trigonometric.h"          // IWYU pragma: export
