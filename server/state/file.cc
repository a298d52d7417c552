#include "server/state/file.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include "backend/base/digest.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"

namespace glovebox::state {

absl::StatusOr<std::unique_ptr<File>> File::Open(const std::string& path) {
  const Folder folder(path);
  GB_ASSIGN_OR_RETURN(Fd lock, folder.Lock());
  GB_RETURN_IF_ERROR(MakeFolder(folder.receipts(), 0700));
  absl::StatusOr<State> state = folder.Load();
  if (absl::IsNotFound(state.status())) {
    state = State();
    state->set_version(1);
    state->set_owner(RandomHex(16));
    GB_RETURN_IF_ERROR(folder.Save(*state));
  }
  GB_RETURN_IF_ERROR(state.status());
  return std::unique_ptr<File>(new File(folder, std::move(lock), *std::move(state)));
}

absl::Status File::Change(const std::function<void(State&)>& change) {
  const std::lock_guard lock(mutex_);
  change(state_);
  absl::Status status = folder_.Save(state_);
  if (!unsaved_.exchange(!status.ok()) && !status.ok()) {
    spdlog::error("cannot save the state: {}", std::string(status.message()));
  }
  return status;
}

void File::Flush() {
  if (unsaved_) Change([](State&) {}).IgnoreError();
}

absl::Status File::CheckNotQuarantined() const {
  const std::lock_guard lock(mutex_);
  if (state_.quarantine().empty()) return absl::OkStatus();
  return Error(Reason::kQuarantined, "the worker is quarantined, because ",
               state_.quarantine().begin()->second.why(),
               ". Use another worker, or run glovebox-reaper on this one");
}

std::vector<Doubt> File::TakeReceipts() {
  std::vector<Doubt> settled;
  for (const auto& [id, doubt] : Read([](const State& state) { return state.quarantine(); })) {
    const std::string receipt = folder_.receipts() + "/" + id;
    if (access(receipt.c_str(), F_OK) != 0) continue;
    settled.push_back(doubt);
    Change([&id = id](State& state) { state.mutable_quarantine()->erase(id); }).IgnoreError();
    unlink(receipt.c_str());
  }
  return settled;
}

absl::Status File::Opening(const std::string& session_id) {
  absl::Status status =
      Change([&](State& state) { (*state.mutable_sessions())[session_id] = Session(); });
  if (!status.ok()) Removed(session_id);
  return status;
}

void File::Removed(const std::string& session_id) {
  Change([&](State& state) { state.mutable_sessions()->erase(session_id); }).IgnoreError();
}

void File::Unconfirmed(const std::string& session_id, const std::string& container,
                       const absl::Status& why) {
  Doubt doubt;
  doubt.set_session_id(session_id);
  doubt.set_container(container);
  doubt.set_why(LossyUtf8(why.message()));
  bool known = false;
  Change([&](State& state) {
    if (state.sessions().contains(session_id))
      doubt.set_task_id(state.sessions().at(session_id).created().task_id());
    if (container.empty()) state.mutable_sessions()->erase(session_id);
    for (const auto& [id, other] : state.quarantine()) {
      known = known || (other.session_id() == session_id && other.container() == container);
    }
    if (!known) (*state.mutable_quarantine())[RandomHex(16)] = doubt;
  }).IgnoreError();
  if (known) return;
  spdlog::error("quarantined over {}: {}", session_id, doubt.why());
  if (on_doubt_) on_doubt_(doubt);
}

}  // namespace glovebox::state
