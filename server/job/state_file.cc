#include "server/job/state_file.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>

#include "backend/base/digest.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"

namespace glovebox::server {
namespace {

using nlohmann::json;

constexpr int kVersion = 1;

absl::StatusOr<StateFile::Contents> Load(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadFile(path);
  StateFile::Contents contents;
  contents.owner = RandomHex(16);
  if (absl::IsNotFound(text.status())) return contents;
  GB_RETURN_IF_ERROR(text.status());
  try {
    const json file = json::parse(*text);
    if (file.at("version") != kVersion) {
      return Error(Reason::kBadConfig, Quoted(path), " is from a newer Glovebox; run that one");
    }
    file.at("owner").get_to(contents.owner);
    file.at("task_id").get_to(contents.task_id);
    contents.job_ended = file.value("job_ended", false);
    file.at("images").get_to(contents.images);
    for (const auto& item : file.at("sessions").items()) {
      contents.sessions[item.key()] = {item.value().value("task_id", ""),
                                       item.value().value("expires", int64_t{0})};
    }
    file.at("quarantine").get_to(contents.quarantine);
  } catch (const json::exception& error) {
    return Error(Reason::kBadConfig, Quoted(path), " is damaged (", Printable(error.what()),
                 "); remove all containers and volumes labelled ", kSessionLabel,
                 ", then delete it");
  }
  return contents;
}

void LogFailure(const absl::Status& status) {
  if (!status.ok()) spdlog::error("cannot save the state: {}", std::string(status.message()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<StateFile>> StateFile::Open(const std::string& folder) {
  // Others may enter but not list it: the engine's user mounts files from below it.
  GB_RETURN_IF_ERROR(MakeFolder(folder, 0711));
  absl::StatusOr<Fd> lock = TryLockFile(folder + "/lock");
  if (absl::IsAlreadyExists(lock.status())) {
    return Error(Reason::kBadConfig, "another gloveboxd uses ", Quoted(folder),
                 "; stop it, or set another state_dir");
  }
  GB_RETURN_IF_ERROR(lock.status());
  const std::string path = folder + "/state.json";
  GB_ASSIGN_OR_RETURN(Contents contents, Load(path));
  return std::unique_ptr<StateFile>(new StateFile(path, *std::move(lock), std::move(contents)));
}

StateFile::Contents StateFile::Get() const {
  const std::lock_guard lock(mutex_);
  return contents_;
}

absl::Status StateFile::CheckNotQuarantined() const {
  const std::lock_guard lock(mutex_);
  if (contents_.quarantine.empty()) return absl::OkStatus();
  return Error(Reason::kQuarantined, "the worker is quarantined, because ",
               contents_.quarantine.begin()->second, ". Use another worker, or close its sessions");
}

absl::Status StateFile::Change(const std::function<void(Contents&)>& change) {
  const std::lock_guard lock(mutex_);
  change(contents_);
  json sessions = json::object();
  for (const auto& [id, lease] : contents_.sessions) {
    sessions[id] = {{"task_id", lease.task_id}, {"expires", lease.expires}};
  }
  const json file = {{"version", kVersion},
                     {"owner", contents_.owner},
                     {"task_id", contents_.task_id},
                     {"job_ended", contents_.job_ended},
                     {"images", contents_.images},
                     {"sessions", sessions},
                     {"quarantine", contents_.quarantine}};
  return ReplaceFile(path_, file.dump(1, ' ', false, json::error_handler_t::replace) + "\n", 0600);
}

absl::Status StateFile::AllowImage(const std::string& pin) {
  return Change([&](Contents& contents) { contents.images.insert(pin); });
}

absl::Status StateFile::BindTask(const std::string& task_id) {
  return Change([&](Contents& contents) { contents.task_id = task_id; });
}

void StateFile::EndJob() {
  LogFailure(Change([](Contents& contents) { contents.job_ended = true; }));
}

void StateFile::RecordLeases(const v1::ListSessionsResponse& open) {
  for (const v1::SessionSummary& session : open.sessions()) {
    const Lease lease{session.task_id(), (session.expire_time().seconds() / 60 + 1) * 60};
    if (Get().sessions[session.session_id()] == lease) continue;
    LogFailure(Change([&](Contents& contents) {
      const auto found = contents.sessions.find(session.session_id());
      if (found != contents.sessions.end()) found->second = lease;
    }));
  }
}

absl::Status StateFile::Opening(const std::string& session_id) {
  return Change([&](Contents& contents) { contents.sessions[session_id] = {}; });
}

void StateFile::Removed(const std::string& session_id) {
  LogFailure(Change([&](Contents& contents) {
    contents.sessions.erase(session_id);
    if (contents.quarantine.erase(session_id) != 0) spdlog::info("{} is now gone", session_id);
  }));
}

void StateFile::Unconfirmed(const std::string& session_id, const absl::Status& why) {
  LogFailure(Change([&](Contents& contents) {
    const std::string message(why.message());
    if (contents.quarantine.emplace(session_id, message).second) {
      spdlog::error("quarantined over {}: {}", session_id, message);
    }
  }));
}

}  // namespace glovebox::server
