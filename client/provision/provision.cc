#include "client/provision/provision.h"

#include "absl/strings/str_replace.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/proto_time.h"
#include "client/provision/snapshot_files.h"
#include "client/provision/snapshot_key.h"
#include "client/proxy/tunnel.h"

namespace glovebox::provision {
namespace {

std::string WhyItFailed(const v1::ExecResponse& result) {
  if (!result.stop_reason().empty()) return "was stopped: " + Printable(result.stop_reason());
  if (result.outcome() == v1::OUTCOME_TIMED_OUT) return "timed out; raise `timeout` in the recipe";
  for (const auto& [limit, flag] : {std::pair{v1::LIMIT_MEMORY, "--memory"},
                                    {v1::LIMIT_PIDS, "--pids"},
                                    {v1::LIMIT_OPEN_FILES, "--open-files"},
                                    {v1::LIMIT_DISK, "--tmp"}}) {
    if (std::count(result.limits_hit().begin(), result.limits_hit().end(), limit) != 0)
      return absl::StrCat("failed at a limit; raise it with ", flag);
  }
  return absl::StrCat("exited with ", result.exit_code(), "; see its output");
}

absl::Status RunAll(client::Client& client, const std::string& session_id,
                    const std::vector<std::string>& scripts, bool proxied, const Recipe& recipe,
                    const Options& options) {
  for (const std::string& script : scripts) {
    options.note(absl::StrCat(proxied ? "provisioning: " : "building: ", script));
    v1::ExecRequest request;
    request.set_session_id(session_id);
    request.set_script(script);
    request.set_proxied(proxied);
    request.set_log_path("/tmp/provision.log");  // So that no amount of output stops it.
    *request.mutable_timeout() = ToProto(recipe.timeout);
    GB_ASSIGN_OR_RETURN(const v1::ExecResponse result,
                        client.ExecStream(request, {-1, options.output, options.output}));
    if (result.exit_code() != 0)
      return Error(Reason::kProvisioningFailed, "the command ", Quoted(script), " ",
                   WhyItFailed(result));
  }
  return absl::OkStatus();
}

absl::Status Install(client::Client& client, const std::string& session_id, const Recipe& recipe,
                     const Options& options) {
  if (recipe.policy.allowed.empty() && recipe.policy.mirrors.empty()) {
    options.note("the recipe allows no host, so its commands run offline");
    return RunAll(client, session_id, recipe.commands, false, recipe, options);
  }
  GB_RETURN_IF_ERROR(recipe.credentials);
  GB_ASSIGN_OR_RETURN(const std::unique_ptr<proxy::Tunnel> tunnel,
                      proxy::Tunnel::Open(client, session_id, recipe.policy, options.note));
  const absl::Status ran = RunAll(client, session_id, recipe.commands, true, recipe, options);
  GB_RETURN_IF_ERROR(tunnel->Close());  // First, since it would be why a command failed.
  return ran;
}

// False if the session is untouched, and the commands can run instead.
absl::StatusOr<bool> Import(client::Client& client, const std::string& session_id,
                            const SnapshotStore& store, const std::string& key,
                            const std::string& digest) {
  const absl::StatusOr<Fd> file = OpenSnapshot(store.PathOf(digest), digest);
  if (!file.ok()) return false;
  const absl::Status loaded = client.ImportSnapshot(
      session_id, [&](const ByteSink& sink) { return Drain(file->get(), sink); }, digest);
  if (loaded.ok()) return true;
  if (!Is(loaded, Reason::kBadArchive) && !Is(loaded, Reason::kTooLarge)) return loaded;
  store.Forget(key);  // Or every later job would fail on it.
  return ErrorNamed(ReasonName(loaded),
                    absl::StrCat(loaded.message(), ". The next job will not use this snapshot"));
}

}  // namespace

void PrepareRequest(const Recipe& recipe, v1::CreateSessionRequest& request) {
  request.set_unsealed(true);
  for (const auto& [name, value] : recipe.env) {
    const auto [entry, added] = request.mutable_settings()->mutable_env()->insert({name, value});
    if (!added && name == "PATH")
      absl::StrReplaceAll({{"$PATH", value}, {"${PATH}", value}}, &entry->second);
  }
}

std::string TrackedChanges(const v1::SealSessionResponse& sealed) {
  if (sealed.changed_tracked_count() == 0) return "";
  const auto& files = sealed.changed_tracked_files();
  return absl::StrCat(
      "provisioning changed ", sealed.changed_tracked_count(),
      " tracked files: ", QuotedList({files.begin(), files.end()}),
      sealed.reverted() ? "; that is undone"
                        : "; they will be in the patch, but are in no snapshot. To undo them, set "
                          "revert_tracked in the recipe, or give seal --revert");
}

absl::StatusOr<Provisioned> Provision(client::Client& client,
                                      const v1::CreateSessionResponse& session,
                                      const client::Checkout& checkout, const Recipe& recipe,
                                      const Options& options) {
  const std::string& id = session.session_id();
  const SnapshotStore store(options.snapshots);
  std::string key;
  if (!options.snapshots.empty() && !recipe.commands.empty()) {
    GB_ASSIGN_OR_RETURN(key, SnapshotKey(recipe, checkout, session));
  }
  Provisioned done{key.empty() ? "" : store.Find(key).value_or("")};
  if (!done.snapshot.empty()) {
    GB_ASSIGN_OR_RETURN(done.imported, Import(client, id, store, key, done.snapshot));
    options.note(done.imported ? "imported the snapshot " + done.snapshot
                               : "the snapshot is unreadable or damaged, so it is made again");
  }
  if (!done.imported && !recipe.commands.empty()) {
    done.snapshot.clear();
    GB_RETURN_IF_ERROR(Install(client, id, recipe, options));
    if (!key.empty() && options.save) {
      // The job itself needs no snapshot, so it goes on without.
      const absl::StatusOr<std::string> saved =
          store.Save(client, id, key, recipe.max_snapshot_bytes);
      done.snapshot = saved.value_or("");
      options.note(saved.ok() ? "saved the snapshot " + *saved
                              : absl::StrCat("no snapshot was saved: ", saved.status().message()));
    }
  }
  GB_RETURN_IF_ERROR(RunAll(client, id, recipe.build, false, recipe, options));
  GB_ASSIGN_OR_RETURN(done.sealed, client.SealSession(id, recipe.revert_tracked));
  if (const std::string changes = TrackedChanges(done.sealed); !changes.empty())
    options.note(changes);
  return done;
}

}  // namespace glovebox::provision
