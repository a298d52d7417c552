#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include "backend/wire/guest.pb.h"

namespace glovebox::init {

// Measures a command from this object's construction. The cgroup's figures vanish with the
// container, so they have to be read from inside it.
class UsageMeter {
 public:
  explicit UsageMeter(bool own_cgroup);

  int64_t CpuMicrosSoFar() const;
  // Call it once all the command's processes are reaped.
  void Report(wire::End& end) const;

 private:
  bool own_cgroup_;
  std::optional<int64_t> cpu_micros_before_;
  std::chrono::steady_clock::time_point start_;
};

}  // namespace glovebox::init
