#pragma once

#include <cstdint>

#include "backend/base/fd.h"

namespace glovebox::proxy {

struct Listener {
  Fd socket;
  uint16_t port = 0;
};

// On a free port of 127.0.0.1.
absl::StatusOr<Listener> ListenOnLoopback();
absl::StatusOr<Fd> ConnectToLoopback(uint16_t port);

}  // namespace glovebox::proxy
