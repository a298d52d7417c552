#include "server/job/worker.h"

#include <google/protobuf/util/time_util.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/time/clock.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "server/job/requests.h"

namespace glovebox::server {
namespace {

absl::Status Stopping() {
  return Error(Reason::kDaemonUnavailable, "the daemon is shutting down; use another worker");
}

absl::Status OtherTask() {
  return Error(Reason::kOtherTask, "this worker serves one task, and has taken another; give its ",
               "task id with --task-id, or start a new worker");
}

void AddLimits(const Limits& limits, v1::GetCapabilitiesResponse& response) {
  constexpr std::array kUnits = {"bytes", "milliseconds", "millicpus", "count"};
  for (const BoundSpec& spec : BoundSpecs()) {
    v1::LimitSetting& setting = *response.add_limits();
    setting.set_name(spec.name);
    setting.set_unit(kUnits.at(static_cast<size_t>(spec.unit)));
    setting.set_default_value(limits.Get(spec.bound));
    setting.set_ceiling(limits.Ceiling(spec.bound));
  }
}

}  // namespace

Worker::Worker(Policy policy, Provider& provider, StateFile& state,
               const std::string& upload_folder)
    : policy_(std::move(policy)),
      provider_(provider),
      state_(state),
      uploads_(upload_folder, static_cast<uint64_t>(limits().Get(Bound::kSource)),
               static_cast<size_t>(limits().Get(Bound::kSessions))) {
  for (const auto& [id, lease] : state.Get().sessions) inherited_.insert(id);
}

absl::Status Worker::Openness() const {
  GB_RETURN_IF_ERROR(state_.CheckNotQuarantined());
  if (shared() || !state_.Get().job_ended) return absl::OkStatus();
  return Error(Reason::kJobEnded, "this worker's one job has ended; start a new worker");
}

absl::Status Worker::Readiness() {
  GB_RETURN_IF_ERROR(provider_.CheckPosture(false).verdict);
  return Openness();
}

std::vector<std::string> Worker::Allowlist() const {
  std::set<std::string> images(policy_.images.begin(), policy_.images.end());
  // Turning the permission off also withdraws what was added under it.
  if (policy_.allow_image_add) images.merge(state_.Get().images);
  return {images.begin(), images.end()};
}

v1::GetCapabilitiesResponse Worker::Capabilities(bool recheck) {
  const Posture posture = provider_.CheckPosture(recheck);
  const absl::Status problem = posture.verdict.ok() ? Openness() : posture.verdict;
  v1::GetCapabilitiesResponse response;
  response.set_version(GLOVEBOX_VERSION);
  response.set_serving(problem.ok());
  response.set_problem(std::string(problem.message()));
  response.set_quarantined(!state_.CheckNotQuarantined().ok());
  for (const std::string& name : policy_.waivers.Names()) response.add_waivers(name);
  for (const v1::Gate& gate : posture.gates) *response.add_gates() = gate;
  for (const std::string& image : Allowlist()) response.add_images(image);
  AddLimits(limits(), response);
  response.set_engine_version(posture.engine_version);
  response.set_platform(posture.platform);
  return response;
}

absl::StatusOr<v1::AddImageResponse> Worker::AddImage(const ByteSource& archive,
                                                      const Deadline& deadline) {
  if (!policy_.allow_image_add) {
    return Error(Reason::kImageAddDisabled,
                 "this daemon takes no new images; set images.allow_add ",
                 "in its configuration, or load the image and list it in images.allow");
  }
  GB_RETURN_IF_ERROR(Readiness());
  int64_t size = 0;
  const ByteSource bounded = [&]() -> absl::StatusOr<std::string> {
    GB_ASSIGN_OR_RETURN(std::string part, archive());
    size += static_cast<int64_t>(part.size());
    if (size <= limits().Get(Bound::kImage)) return part;
    return Error(Reason::kTooLarge, "the archive is larger than ",
                 FormatBound(Bound::kImage, limits().Get(Bound::kImage)),
                 "; raise the limit `image` in the daemon's configuration");
  };
  GB_ASSIGN_OR_RETURN(const Image image, provider_.AddImage(bounded, deadline));
  GB_RETURN_IF_ERROR(state_.AllowImage(image.id));
  spdlog::info("allowed the image {}", image.id);
  v1::AddImageResponse response;
  response.set_image(image.id);
  response.set_platform(image.platform);
  return response;
}

absl::StatusOr<v1::UploadSourceResponse> Worker::UploadSource(const ByteSource& pack) {
  GB_RETURN_IF_ERROR(Readiness());
  return uploads_.Add(pack);
}

absl::StatusOr<Shape> Worker::ShapeFor(const v1::CreateSessionRequest& request) {
  const Posture posture = provider_.CheckPosture(false);
  GB_RETURN_IF_ERROR(posture.verdict);
  GB_RETURN_IF_ERROR(state_.CheckNotQuarantined());
  const std::vector<std::string> allowed = Allowlist();
  const std::string& image =
      request.image().empty() && allowed.size() == 1 ? allowed[0] : request.image();
  if (std::find(allowed.begin(), allowed.end(), image) == allowed.end()) {
    return Error(
        Reason::kImageNotAllowed,
        image.empty() ? "no image is named" : "the image " + Quoted(image) + " is not allowed",
        "; name a pin that `glovebox status` lists, or add one with `glovebox image add`");
  }
  Shape shape;
  GB_ASSIGN_OR_RETURN(shape.resources,
                      ResolveResources(request.resources(), limits(), posture.cpu_count));
  GB_ASSIGN_OR_RETURN(shape.image, provider_.ResolveImage(image, request.platform()));
  return shape;
}

absl::Status Worker::CheckTaskLocked(const std::string& task_id) const {
  if (stopping_) return Stopping();
  if (shared()) return absl::OkStatus();
  if (state_.Get().job_ended) return Openness();
  const std::string bound = state_.Get().task_id;
  if (bound.empty() || bound == task_id) return absl::OkStatus();
  return OtherTask();
}

absl::Status Worker::Reserve(const std::string& task_id) {
  const std::lock_guard lock(mutex_);
  GB_RETURN_IF_ERROR(CheckTaskLocked(task_id));
  if (static_cast<int64_t>(by_session_.size()) + creating_ >= limits().Get(Bound::kSessions)) {
    return Error(Reason::kTooBusy, "the worker has its ", limits().Get(Bound::kSessions),
                 " sessions; close one, or raise the limit `sessions`");
  }
  ++creating_;
  return absl::OkStatus();
}

absl::Status Worker::Adopt(const std::shared_ptr<Session>& session, const std::string& task_id,
                           const std::string& commit) {
  const std::lock_guard lock(mutex_);
  GB_RETURN_IF_ERROR(CheckTaskLocked(task_id));  // Another first task may have been quicker.
  if (!shared()) GB_RETURN_IF_ERROR(state_.BindTask(task_id));
  std::shared_ptr<Job>& job = jobs_[task_id];
  if (!job) job = std::make_shared<Job>(task_id, limits());
  const Job::Hold renewed(job);
  job->Add(session, commit);
  by_session_[session->id()] = job;
  return absl::OkStatus();
}

absl::StatusOr<v1::CreateSessionResponse> Worker::CreateSession(
    const v1::CreateSessionRequest& request, const Deadline& deadline) {
  const absl::StatusOr<Fd> pack = uploads_.Take(request.source_id());
  GB_RETURN_IF_ERROR(CheckCreate(request));
  GB_ASSIGN_OR_RETURN(Shape shape, ShapeFor(request));
  GB_RETURN_IF_ERROR(pack.status());
  GB_RETURN_IF_ERROR(Reserve(request.task_id()));
  const absl::Cleanup unreserve = [&] {
    const std::lock_guard lock(mutex_);
    --creating_;
  };

  // From here on, a failure drops the session, which removes it.
  GB_ASSIGN_OR_RETURN(const std::shared_ptr<Session> session, provider_.Prepare(std::move(shape)));
  const auto& excludes = request.fingerprint_excludes();
  const Source source{
      [&] { return ReadSome(pack->get()); }, request.commit(), {excludes.begin(), excludes.end()}};
  GB_ASSIGN_OR_RETURN(const Baseline baseline, session->Bind(source, deadline));
  if (request.has_manifest() && request.manifest().source_fingerprint() != baseline.fingerprint) {
    return Error(Reason::kManifestMismatch, "the source's fingerprint is ", baseline.fingerprint,
                 ", but the manifest has ", request.manifest().source_fingerprint(),
                 "; index this commit again, with the same exclusions");
  }
  GB_RETURN_IF_ERROR(deadline.Check("the session"));  // No one would learn its id.
  const std::string& task_id = request.task_id().empty() ? session->id() : request.task_id();
  GB_RETURN_IF_ERROR(Adopt(session, task_id, request.commit()));
  spdlog::info("created {} for the task {} at {}", session->id(), Quoted(task_id),
               request.commit());

  v1::CreateSessionResponse response;
  response.set_session_id(session->id());
  response.set_commit(request.commit());
  response.set_source_fingerprint(baseline.fingerprint);
  response.set_baseline_tree(baseline.tree);
  response.set_file_count(baseline.file_count);
  response.set_task_id(task_id);
  response.set_image(session->shape().image.id);
  response.set_platform(session->shape().image.platform);
  *response.mutable_resources() = session->shape().resources;
  for (const std::string& name : policy_.waivers.Names()) response.add_waivers(name);
  return response;
}

v1::ListSessionsResponse Worker::ListSessions() {
  v1::ListSessionsResponse response;
  const std::lock_guard lock(mutex_);
  for (const auto& [task_id, job] : jobs_) {
    for (v1::SessionSummary& summary : job->Sessions())
      *response.add_sessions() = std::move(summary);
  }
  std::sort(response.mutable_sessions()->begin(), response.mutable_sessions()->end(),
            [](const auto& a, const auto& b) { return a.create_time() < b.create_time(); });
  return response;
}

absl::StatusOr<SessionUse> Worker::Use(const std::string& session_id) {
  GB_RETURN_IF_ERROR(CheckSessionId(session_id));
  const std::lock_guard lock(mutex_);
  const auto found = by_session_.find(session_id);
  if (found == by_session_.end()) {
    return Error(Reason::kSessionNotFound, "there is no session ", session_id,
                 "; it was closed, has expired or belongs to another daemon. Create a new one");
  }
  return SessionUse{Job::Hold(found->second), found->second->Find(session_id)};
}

absl::StatusOr<std::shared_ptr<Run>> Worker::Start(const SessionUse& use, Command command) {
  // Not the cause, which may name another session: an agent reads this.
  if (!state_.CheckNotQuarantined().ok()) {
    return Error(
        Reason::kQuarantined,
        "the worker is quarantined and runs no more commands; take the patch and use another");
  }
  GB_RETURN_IF_ERROR(use.job->SpendCommand());
  absl::StatusOr<std::shared_ptr<Run>> run = use.session->Start(std::move(command));
  if (!run.ok()) use.job->RefundCommand();
  return run;
}

absl::StatusOr<v1::CloseSessionResponse> Worker::CloseSession(const std::string& session_id) {
  GB_RETURN_IF_ERROR(CheckSessionId(session_id));
  v1::CloseSessionResponse response;
  const absl::StatusOr<SessionUse> use = Use(session_id);
  if (!use.ok()) {
    // A repeat must not claim what the first call could not confirm.
    if (state_.Get().quarantine.contains(session_id))
      GB_RETURN_IF_ERROR(provider_.RemoveRemains(session_id));
    return response;
  }
  // It stays listed meanwhile, so that a second Close waits for this one.
  const absl::Status closed = use->session->Close();
  {
    const std::lock_guard lock(mutex_);
    use->job->Forget(session_id);
    if (by_session_.erase(session_id) != 0 && closed.ok()) spdlog::info("closed {}", session_id);
  }
  GB_RETURN_IF_ERROR(closed);
  response.set_was_open(true);
  return response;
}

absl::StatusOr<v1::FinishJobResponse> Worker::FinishJob(std::string task_id) {
  std::unique_lock lock(mutex_);
  if (shared() && task_id.empty())
    return Error(Reason::kBadRequest, "this worker is shared; name the task with --task-id");
  if (!shared()) {
    const std::string bound = state_.Get().task_id;
    if (task_id.empty()) task_id = bound;
    if (!bound.empty() && bound != task_id) return OtherTask();
    state_.EndJob();
  }
  // It stays listed meanwhile, so that a second call waits for the same sessions.
  const std::shared_ptr<Job> job = jobs_.contains(task_id) ? jobs_.at(task_id) : nullptr;
  lock.unlock();
  v1::FinishJobResponse response;
  absl::Status status;
  for (const v1::SessionSummary& session :
       job ? job->Sessions() : std::vector<v1::SessionSummary>()) {
    status.Update(CloseSession(session.session_id()).status());
    response.set_closed_sessions(response.closed_sessions() + 1);
  }
  GB_RETURN_IF_ERROR(status);
  // A repeat must not claim what the first call could not confirm.
  if (const absl::Status clean = state_.CheckNotQuarantined(); !clean.ok()) {
    return Error(Reason::kRemovalUnconfirmed, clean.message());
  }
  lock.lock();
  if (job && job->Sessions().empty()) jobs_.erase(task_id);
  spdlog::info("finished the task {}", Quoted(task_id));
  return response;
}

bool Worker::JobEnded() {
  const std::lock_guard lock(mutex_);
  return !shared() && state_.Get().job_ended && by_session_.empty();
}

bool Worker::Unused() {
  const std::lock_guard lock(mutex_);
  return creating_ == 0 && state_.Get().task_id.empty();
}

void Worker::Tidy() {
  uploads_.DropExpired();
  std::vector<std::string> expired;
  std::set<std::string> remains = std::exchange(inherited_, {});
  if (absl::Now() >= next_sweep_) {
    // An engine can finish a create after its caller has given up, and found nothing to remove.
    next_sweep_ = absl::Now() + absl::Seconds(30);
    const std::set<std::string> present =
        provider_.SessionsWithResources().value_or(std::set<std::string>());
    const StateFile::Contents state = state_.Get();  // After the list, so it has every new session.
    for (const std::string& id : present) {
      if (!state.sessions.contains(id)) remains.insert(id);
    }
  }
  state_.RecordLeases(ListSessions());
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(jobs_, [&](const auto& item) {
      if (!item.second->Expired()) return false;
      if (!shared()) state_.EndJob();
      for (const v1::SessionSummary& summary : item.second->Sessions())
        expired.push_back(summary.session_id());
      return true;
    });
    // A session under creation is not listed yet, and its own close must come first.
    for (const auto& [id, why] : state_.Get().quarantine) {
      if (creating_ == 0 && !by_session_.contains(id)) remains.insert(id);
    }
  }
  // The ledger hears of each failure, and the next call tries again.
  for (const std::string& id : expired) {
    spdlog::warn("the lease on {} ran out", id);
    CloseSession(id).IgnoreError();
  }
  for (const std::string& id : remains) provider_.RemoveRemains(id).IgnoreError();
}

absl::Status Worker::Shutdown() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  const std::map<std::string, std::shared_ptr<Job>> open = by_session_;
  lock.unlock();
  absl::Status status;
  for (const auto& [id, job] : open) status.Update(CloseSession(id).status());
  return status;
}

}  // namespace glovebox::server
