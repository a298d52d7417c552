#include "server/job/job.h"

#include "absl/time/clock.h"
#include "backend/base/errors.h"

namespace glovebox::server {
namespace {

void SetTime(absl::Time time, google::protobuf::Timestamp& timestamp) {
  const timespec parts = absl::ToTimespec(time);
  timestamp.set_seconds(parts.tv_sec);
  timestamp.set_nanos(static_cast<int32_t>(parts.tv_nsec));
}

}  // namespace

Job::Hold::Hold(std::shared_ptr<Job> job) : job_(std::move(job)) {
  const std::lock_guard lock(job_->mutex_);
  ++job_->holds_;
}

Job::Hold::~Hold() {
  if (!job_) return;
  const std::lock_guard lock(job_->mutex_);
  --job_->holds_;
  job_->expiry_ = absl::Now() + job_->lease_;
}

Job::Job(std::string task_id, const Limits& limits)
    : task_id_(std::move(task_id)),
      lease_(limits.Time(Bound::kLease)),
      most_commands_(limits.Get(Bound::kJobCommands)),
      expiry_(absl::Now() + lease_) {}

bool Job::Expired() const {
  const std::lock_guard lock(mutex_);
  return holds_ == 0 && absl::Now() > expiry_;
}

absl::Status Job::SpendCommand() {
  const std::lock_guard lock(mutex_);
  if (commands_ == most_commands_) {
    return Error(Reason::kBudgetSpent, "the job has run its ", most_commands_,
                 " commands; take its patch, or raise the limit `job_commands`");
  }
  ++commands_;
  return absl::OkStatus();
}

void Job::RefundCommand() {
  const std::lock_guard lock(mutex_);
  --commands_;
}

void Job::Add(std::shared_ptr<Session> session, const std::string& commit) {
  const std::lock_guard lock(mutex_);
  Member& member = members_[session->id()];
  member = {std::move(session), commit, absl::Now()};
}

std::shared_ptr<Session> Job::Find(const std::string& session_id) const {
  const std::lock_guard lock(mutex_);
  const auto found = members_.find(session_id);
  return found == members_.end() ? nullptr : found->second.session;
}

void Job::Forget(const std::string& session_id) {
  const std::lock_guard lock(mutex_);
  members_.erase(session_id);
}

std::vector<v1::SessionSummary> Job::Sessions() const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::SessionSummary> summaries;
  for (const auto& [id, member] : members_) {
    v1::SessionSummary& summary = summaries.emplace_back();
    summary.set_session_id(id);
    summary.set_task_id(task_id_);
    summary.set_commit(member.commit);
    summary.set_image(member.session->shape().image.id);
    summary.set_running_commands(static_cast<uint32_t>(member.session->running_commands()));
    SetTime(member.created, *summary.mutable_create_time());
    SetTime(holds_ > 0 ? absl::Now() + lease_ : expiry_, *summary.mutable_expire_time());
  }
  return summaries;
}

}  // namespace glovebox::server
