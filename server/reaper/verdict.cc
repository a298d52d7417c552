#include "server/reaper/verdict.h"

#include "absl/strings/numbers.h"
#include "backend/sandbox/labels.h"
#include "server/state/folder.h"

namespace glovebox::reaper {

Verdict Judge(const engine::Labels& labels, const state::State& state, bool has_daemon,
              absl::Time now) {
  const auto label = [&](const char* key) { return labels.contains(key) ? labels.at(key) : ""; };
  const std::string id = label(kSessionLabel);
  if (id.empty()) return {false, "its label names no session"};
  if (state.owner().empty() || label(kOwnerLabel) != state.owner()) {
    int64_t expires = 0;
    if (!absl::SimpleAtoi(label(kExpiresLabel), &expires))
      return {false, "it is another program's, and has no expiry"};
    if (now < absl::FromUnixSeconds(expires))
      return {false, "it is another daemon's, and may be live"};
    return {true, "it is another daemon's, and older than any job can be"};
  }
  if (!state.sessions().contains(id)) return {true, "its daemon has no such session"};
  const state::Session& session = state.sessions().at(id);
  const auto job = state.jobs().find(session.created().task_id());
  if (job != state.jobs().end() && now >= RemoveTime(job->second))
    return {true, "its job and the grace period are over"};
  if (job != state.jobs().end() && !session.closing()) return {false, "its job is live"};
  if (has_daemon) return {false, "its daemon is creating or closing it"};
  return {true, "its daemon died while creating or closing it"};
}

}  // namespace glovebox::reaper
