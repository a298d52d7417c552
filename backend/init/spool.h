#pragma once

#include <string>

#include "backend/base/fd.h"
#include "backend/wire/guest.pb.h"

namespace glovebox::init {

// Writes a command's output to its log, and picks the start and the end of it for the daemon.
class Spool {
 public:
  static absl::StatusOr<Spool> Create(const wire::Log& log);

  // Returns the part of `bytes` to relay now.
  absl::string_view Add(absl::string_view bytes);
  // Returns the rest to relay.
  std::string Finish(wire::End& end);

 private:
  wire::Log log_;
  Fd file_;
  uint64_t total_ = 0;
  uint64_t written_ = 0;
  std::string tail_;
};

}  // namespace glovebox::init
