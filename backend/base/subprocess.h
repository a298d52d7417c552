// Running other programs, never through a shell.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "backend/base/fd.h"

namespace glovebox {

struct ProcessSpec {
  std::vector<std::string> argv;  // The program is looked up in this process's PATH.
  std::optional<std::vector<std::string>> env = std::nullopt;  // NAME=VALUE. Default: inherited.
  int folder = -1;                                             // An open folder to run in.
  // Descriptors for the standard streams; -1 gives /dev/null.
  int in = -1;
  int out = -1;
  int err = -1;
  std::vector<int> inherit = {};  // Further descriptors that it gets, under the same numbers.
  // Limits that RunProcess sets as soon as the program has started. Zero sets none.
  uint64_t data_bytes = 0;
  uint64_t cpu_seconds = 0;
};

// Owns a child process: destruction kills and reaps it. Not thread-safe.
class Subprocess {
 public:
  static absl::StatusOr<Subprocess> Start(const ProcessSpec& spec);
  Subprocess(Subprocess&& other) noexcept : pid_(std::exchange(other.pid_, -1)) {}
  Subprocess& operator=(Subprocess&& other) noexcept {
    std::swap(pid_, other.pid_);
    return *this;
  }
  ~Subprocess();

  pid_t pid() const { return pid_; }
  void Signal(int signal) const;
  // The exit status as a shell gives it: 128+N for signal N. Call it once.
  int Wait();

 private:
  explicit Subprocess(pid_t pid) : pid_(pid) {}
  pid_t pid_;
};

struct ProcessResult {
  int status = 0;
  std::string out;
  std::string err;
};

// Runs a program to its end, with `input` as stdin unless `spec.in` is set. Stdout goes to
// `out_sink` if there is one; an error from it kills the program.
absl::StatusOr<ProcessResult> RunProcess(ProcessSpec spec, absl::string_view input = "",
                                         const ByteSink& out_sink = nullptr);

// A file in memory, positioned at its start. Unlike a pipe, it never blocks either side.
absl::StatusOr<Fd> MemoryFile(absl::string_view content);

// Pointers into `strings`, ending with null, as exec wants them.
std::vector<char*> CStrings(const std::vector<std::string>& strings);

}  // namespace glovebox
