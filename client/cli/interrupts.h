#pragma once

#include <atomic>
#include <csignal>
#include <thread>

#include "backend/base/deadline.h"
#include "client/lib/client.h"

namespace glovebox::cli {

// Turns Ctrl-C, SIGTERM and SIGHUP into cancelled calls, and a closed pipe into an error, so that
// a subcommand can still close what it created. A second signal, unless it is SIGHUP, ends the
// program at once. Construct it before any thread starts, and so before connecting.
class Interrupts {
 public:
  Interrupts();

  // Calls `on_signal` when one comes, for as long as the result lives.
  std::jthread Watch(std::function<void()> on_signal);
  std::jthread Cancel(client::Client& client) {
    return Watch([&client] { client.Cancel(); });
  }
  // Passes when a signal has come.
  Deadline AsDeadline() const {
    return Deadline(absl::InfiniteFuture(), [this] { return exit_status_ != 0; });
  }
  // 128 plus the signal that came, or 0.
  int exit_status() const { return exit_status_; }

 private:
  sigset_t signals_{};
  std::atomic<int> exit_status_ = 0;
};

}  // namespace glovebox::cli
