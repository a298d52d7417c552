#include "client/cli/interrupts.h"

#include <pthread.h>
#include <unistd.h>

namespace glovebox::cli {

Interrupts::Interrupts() {
  std::signal(SIGPIPE, SIG_IGN);
  sigemptyset(&signals_);
  // SIGUSR1 only wakes the watcher when it is time to stop.
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGUSR1}) sigaddset(&signals_, signal);
  // As after `nohup`. Blocking the signal would undo that.
  if (struct sigaction now{}; sigaction(SIGHUP, nullptr, &now) == 0 && now.sa_handler == SIG_IGN)
    sigdelset(&signals_, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
}

std::jthread Interrupts::Watch(std::function<void()> on_signal) {
  return std::jthread([this, on_signal = std::move(on_signal)](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [self = pthread_self()] { pthread_kill(self, SIGUSR1); });
    for (int signal = 0; !stop.stop_requested() && sigwait(&signals_, &signal) == 0;) {
      // A parent's death sends a hang-up for each of its threads, and none is a person's.
      if (signal == SIGUSR1 || (signal == SIGHUP && exit_status_ != 0)) continue;
      if (exit_status_.exchange(128 + signal) != 0) _exit(128 + signal);
      on_signal();
    }
  });
}

}  // namespace glovebox::cli
