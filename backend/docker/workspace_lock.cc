#include "backend/docker/workspace_lock.h"

namespace glovebox::docker {

int64_t& WorkspaceLock::Count(Use use) {
  if (use == Use::kSnapshot) return snapshots_;
  return use == Use::kCommand ? commands_ : writes_;
}

absl::Status WorkspaceLock::Acquire(Use use, const Deadline& deadline) {
  std::unique_lock lock(mutex_);
  const char* awaited = use == Use::kWrite ? "a patch to be made" : "the running commands to end";
  GB_RETURN_IF_ERROR(deadline.Await(lock, changed_, awaited, [&] {
    if (use == Use::kSnapshot) return commands_ + writes_ == 0;
    return snapshots_ == 0 && (use == Use::kWrite || commands_ < parallel_commands_);
  }));
  ++Count(use);
  return absl::OkStatus();
}

void WorkspaceLock::Release(Use use) {
  const std::lock_guard lock(mutex_);
  --Count(use);
  changed_.notify_all();
}

}  // namespace glovebox::docker
