#include "backend/docker/session.h"

#include <future>
#include <list>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/strip.h"
#include "backend/base/digest.h"
#include "backend/base/errors.h"
#include "backend/docker/command_run.h"
#include "backend/docker/toolbox_client.h"

namespace glovebox::docker {
namespace {

using Use = WorkspaceLock::Use;

// Sends `header` with the first part of the content, then each further part by itself.
template <typename Message>
auto PartsTo(Message header, std::string* (Message::*content)(), const MessageSink<Message>& sink) {
  return [header = std::move(header), content, &sink](std::string part) mutable {
    (header.*content)()->swap(part);
    return sink(std::exchange(header, Message()));
  };
}

class DockerSession : public Session {
 public:
  DockerSession(Launcher launcher, WorkQueue& queue, std::string baseline_tree = "")
      : launcher_(std::move(launcher)),
        limits_(launcher_.options().limits),
        pool_(launcher_, queue),
        files_(launcher_, Role::kFiles, limits_.Time(Bound::kFileTimeout)),
        store_(launcher_, Role::kStore, limits_.Time(Bound::kStoreTimeout)),
        workspace_(limits_.Get(Bound::kParallelCommands)),
        baseline_tree_(std::move(baseline_tree)) {}
  ~DockerSession() override {
    if (!closed_) DockerSession::Close().IgnoreError();  // The ledger hears of a failure.
  }

  absl::Status StartContainers() {
    GB_RETURN_IF_ERROR(launcher_.CreateVolumes());
    pool_.Fill();
    return StartToolboxes();
  }

  absl::Status Recover() override {
    if (!inherited_) {
      GB_ASSIGN_OR_RETURN(inherited_, launcher_.FindInherited());
    }
    // The new before the old go, since /tmp lasts only while something has it mounted.
    GB_RETURN_IF_ERROR(StartToolboxes());
    // One that will not go quarantines the worker, and must not also keep the patch from being
    // taken.
    for (const engine::Resource& container : *inherited_)
      launcher_.Remove(container.name).IgnoreError();
    pool_.Fill();
    return absl::OkStatus();
  }

  const std::string& id() const override { return launcher_.session_id(); }
  const Shape& shape() const override { return launcher_.shape(); }

  absl::StatusOr<Baseline> Bind(const Source& source, const Deadline& deadline) override {
    wire::Request request;
    while (true) {
      GB_ASSIGN_OR_RETURN(*request.mutable_pack()->mutable_data(), source.pack());
      if (request.pack().data().empty()) break;
      GB_RETURN_IF_ERROR(store_.Call(request, deadline).status());
    }
    wire::Bind& bind = *request.mutable_bind();
    bind.set_commit(source.commit);
    for (const std::string& path : source.fingerprint_excludes) bind.add_fingerprint_excludes(path);
    bind.set_max_entries(static_cast<uint64_t>(limits_.Get(Bound::kSourceEntries)));
    bind.set_max_bytes(static_cast<uint64_t>(limits_.Get(Bound::kSource)));
    GB_ASSIGN_OR_RETURN(const wire::Response response, store_.Call(request, deadline));
    const wire::Bound& bound = response.bound();
    if (!IsHex(bound.tree(), 40) ||
        !IsHex(absl::StripPrefix(bound.fingerprint(), "sha256-v2:"), 64)) {
      return Nonsense();
    }
    baseline_tree_ = bound.tree();
    // No session exists until a container of its own image and limits has passed the gates.
    GB_RETURN_IF_ERROR(pool_.AwaitReady(deadline));
    return Baseline{bound.tree(), bound.fingerprint(), bound.file_count()};
  }

  absl::StatusOr<std::shared_ptr<Run>> Start(Command command,
                                             std::shared_ptr<RunObserver> observer) override {
    const std::lock_guard lock(mutex_);
    if (closed_) return SessionClosed();
    runs_.remove_if([](const Running& running) {
      return running.driver.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    const int64_t most =
        limits_.Get(Bound::kParallelCommands) + limits_.Get(Bound::kQueuedCommands);
    if (static_cast<int64_t>(CountRunning()) >= most) {
      return Error(
          Reason::kTooBusy, "the session already has ", most,
          " commands running or waiting; let some finish, or raise the limit `queued_commands`");
    }
    auto run = std::make_shared<CommandRun>(std::move(command), std::move(observer));
    runs_.push_back({run, std::async(std::launch::async,
                                     [this, run] { run->Drive(launcher_, pool_, workspace_); })});
    return run;
  }

  absl::Status ReadFile(const v1::ReadFileRequest& read, const Deadline& deadline,
                        const MessageSink<v1::ReadFileResponse>& sink) override {
    wire::Request request;
    *request.mutable_read() = read;
    GB_ASSIGN_OR_RETURN(wire::Response first, files_.Call(request, deadline));
    auto parts = PartsTo(first.read(), &v1::ReadFileResponse::mutable_content, sink);
    return files_.Download(std::move(first), read.max_bytes(), deadline, parts);
  }

  absl::StatusOr<v1::WriteFileResponse> WriteFile(v1::WriteFileRequest first,
                                                  const ByteSource& rest,
                                                  const Deadline& deadline) override {
    wire::Request request;
    wire::WritePart& part = *request.mutable_write();
    const absl::Cleanup abandon = [&] { files_.Abandon(part.transfer()); };
    std::string pending = std::exchange(*first.mutable_content(), "");
    *part.mutable_request() = std::move(first);
    for (bool ended = false;;) {
      while (!ended && pending.size() <= kChunkBytes) {
        GB_ASSIGN_OR_RETURN(const std::string more, rest());
        ended = more.empty();
        pending += more;
      }
      part.mutable_request()->set_content(pending.substr(0, kChunkBytes));
      pending.erase(0, kChunkBytes);
      part.set_last(pending.empty());
      GB_ASSIGN_OR_RETURN(const wire::Response response,
                          CallAs(Use::kWrite, files_, request, deadline));
      part.set_transfer(response.transfer());
      if (part.last()) return response.write();
      if (part.transfer() == 0) return Nonsense();
    }
  }

  absl::StatusOr<v1::GrepResponse> Grep(const v1::GrepRequest& grep,
                                        const Deadline& deadline) override {
    wire::Request request;
    *request.mutable_grep() = grep;
    GB_ASSIGN_OR_RETURN(wire::Response response, files_.Call(request, deadline));
    return std::move(*response.mutable_grep());
  }

  absl::StatusOr<v1::GlobResponse> Glob(const v1::GlobRequest& glob,
                                        const Deadline& deadline) override {
    wire::Request request;
    *request.mutable_glob() = glob;
    GB_ASSIGN_OR_RETURN(wire::Response response, files_.Call(request, deadline));
    return std::move(*response.mutable_glob());
  }

  absl::Status GetDiff(const v1::GetDiffRequest& diff, const Deadline& deadline,
                       const MessageSink<v1::GetDiffResponse>& sink) override {
    wire::Request request;
    request.mutable_diff()->set_baseline_tree(baseline_tree_);
    request.mutable_diff()->set_max_entries(
        static_cast<uint64_t>(limits_.Get(Bound::kSourceEntries)));
    *request.mutable_diff()->mutable_request() = diff;
    GB_ASSIGN_OR_RETURN(wire::Response first, CallAs(Use::kSnapshot, store_, request, deadline));
    auto parts = PartsTo(first.diff(), &v1::GetDiffResponse::mutable_patch, sink);
    return store_.Download(std::move(first), diff.max_bytes(), deadline, parts);
  }

  absl::Status CollectArtifacts(const v1::CollectArtifactsRequest& artifacts,
                                const Deadline& deadline,
                                const MessageSink<v1::CollectArtifactsResponse>& sink) override {
    wire::Request request;
    *request.mutable_artifacts() = artifacts;
    GB_ASSIGN_OR_RETURN(wire::Response first, store_.Call(request, deadline));
    auto parts = PartsTo(first.artifacts(), &v1::CollectArtifactsResponse::mutable_zip, sink);
    return store_.Download(std::move(first), artifacts.max_bytes(), deadline, parts);
  }

  absl::Status Close() override {
    const std::lock_guard closing(close_mutex_);
    if (removed_) return absl::OkStatus();
    std::list<Running> runs;
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
      runs.swap(runs_);
    }
    for (const Running& running : runs) running.run->Cancel();
    // Nothing may still be creating a container when the sweep lists them.
    pool_.Stop();
    files_.Stop();
    store_.Stop();
    for (const Running& running : runs) running.driver.wait();
    absl::Status status = launcher_.RemoveEverything();
    removed_ = status.ok();
    return status;
  }

 private:
  struct Running {
    std::shared_ptr<CommandRun> run;
    std::future<void> driver;
  };

  absl::Status StartToolboxes() {
    std::future<absl::Status> files =
        std::async(std::launch::async, [&] { return files_.Start(); });
    absl::Status status = store_.Start();
    status.Update(files.get());
    return status;
  }

  size_t CountRunning() const {
    return static_cast<size_t>(
        std::count_if(runs_.begin(), runs_.end(),
                      [](const Running& running) { return !running.run->finished(); }));
  }

  absl::StatusOr<wire::Response> CallAs(Use use, ToolboxClient& toolbox,
                                        const wire::Request& request, const Deadline& deadline) {
    GB_RETURN_IF_ERROR(workspace_.Acquire(use, deadline));
    const absl::Cleanup release = [&] { workspace_.Release(use); };
    return toolbox.Call(request, deadline);
  }

  Launcher launcher_;
  const Limits& limits_;
  Pool pool_;
  ToolboxClient files_;
  ToolboxClient store_;
  WorkspaceLock workspace_;
  std::string baseline_tree_;
  std::optional<std::vector<engine::Resource>> inherited_;

  std::mutex close_mutex_;
  bool removed_ = false;

  std::mutex mutex_;
  bool closed_ = false;
  std::list<Running> runs_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> StartSession(Launcher launcher, WorkQueue& queue) {
  auto session = std::make_unique<DockerSession>(std::move(launcher), queue);
  GB_RETURN_IF_ERROR(session->StartContainers());
  return session;
}

std::unique_ptr<Session> ReopenSession(Launcher launcher, WorkQueue& queue,
                                       const Baseline& baseline) {
  return std::make_unique<DockerSession>(std::move(launcher), queue, baseline.tree);
}

}  // namespace glovebox::docker
