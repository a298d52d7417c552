#include "backend/docker/workspace_lock.h"

namespace glovebox::docker {

int64_t& WorkspaceLock::Count(Use use) {
  if (use == Use::kSnapshot) return snapshots_;
  return use == Use::kCommand ? commands_ : writes_;
}

absl::Status WorkspaceLock::Acquire(Use use, const Deadline& deadline) {
  if (use == Use::kRead) return absl::OkStatus();
  std::unique_lock lock(mutex_);
  const char* awaited =
      use == Use::kWrite ? "a call on the whole workspace to end" : "the running commands to end";
  const int64_t waiting = use == Use::kSnapshot ? 1 : 0;
  waiting_snapshots_ += waiting;
  const uint64_t ticket = ++last_ticket_;
  if (use == Use::kCommand) line_.insert(ticket);
  absl::Status status = deadline.Await(lock, changed_, awaited, [&] {
    if (use == Use::kSnapshot) return commands_ + writes_ + snapshots_ == 0;
    if (use == Use::kWrite) return snapshots_ == 0;
    if (use == Use::kBackground) return snapshots_ + waiting_snapshots_ == 0;
    return snapshots_ + waiting_snapshots_ == 0 && commands_ < parallel_commands_ &&
           *line_.begin() == ticket;
  });
  waiting_snapshots_ -= waiting;
  line_.erase(ticket);
  if (status.ok()) ++Count(use);
  changed_.notify_all();
  return status;
}

void WorkspaceLock::Release(Use use) {
  if (use == Use::kRead) return;
  const std::lock_guard lock(mutex_);
  --Count(use);
  changed_.notify_all();
}

}  // namespace glovebox::docker
