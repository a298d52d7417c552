// One whole job, run under some fault, and the judgement of what it reported and what it left.
#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "tests/support/daemon.h"

namespace glovebox::test {

class WholeJob {
 public:
  // What each step reported. A step that was never reached has nothing.
  struct Report {
    absl::StatusOr<v1::CreateSessionResponse> created;
    std::optional<absl::StatusOr<v1::ExecResponse>> command;
    std::optional<absl::Status> written;
    std::optional<absl::StatusOr<v1::ReadFileResponse>> read;
    std::optional<absl::StatusOr<v1::GetDiffResponse>> diff;
    std::optional<absl::StatusOr<v1::CloseSessionResponse>> closed;

    bool AllOk() const;
  };

  // Creates, runs a command, writes, reads, diffs and closes, going on after a failure as a caller
  // might. With `retry`, each step is repeated, by request id where it has one, until it succeeds
  // or fails for good. It asserts nothing, so it can run on any thread.
  Report Run(client::Client& client, bool retry);
  // How many steps have begun.
  int progress() const { return progress_; }

  // Checks that every success is true, and that no command ran twice or unrecorded.
  static void CheckTruthful(const Report& report, client::Client& client);
  // Closes what a caller could still know of, runs the reaper once, and checks that nothing is left
  // and that the daemon serves.
  static void CheckNothingLeft(const Daemon& daemon);

 private:
  GitRepo repo_;
  std::atomic<int> progress_ = 0;
};

inline constexpr int kJobSteps = 6;

}  // namespace glovebox::test
