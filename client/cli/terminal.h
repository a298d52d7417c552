#pragma once

#include <string>

#include "backend/base/fd.h"

namespace glovebox::cli {

// Passes bytes from a sandbox on to a descriptor. A terminal gets them as text, with everything
// that could control it escaped, unless `raw`. A pipe or a file gets them exactly.
class SandboxOutput {
 public:
  SandboxOutput(int fd, bool raw);
  SandboxOutput(const SandboxOutput&) = delete;
  SandboxOutput& operator=(const SandboxOutput&) = delete;
  ~SandboxOutput();

  // Valid while this lives.
  ByteSink sink() {
    return [this](absl::string_view bytes) { return Write(bytes); };
  }

 private:
  absl::Status Write(absl::string_view bytes);

  const int fd_;
  const bool escape_;
  std::string held_;  // A carriage return or part of a character, until what follows it comes.
};

}  // namespace glovebox::cli
