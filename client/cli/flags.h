// Groups of flags that several subcommands have. Each declares its flags when it is constructed,
// and is used after the invocation is parsed.
#pragma once

#include <functional>

#include "client/cli/invocation.h"
#include "client/provision/provision.h"

namespace glovebox::cli {

// Those that say how to run an image.
class SettingsFlags {
 public:
  SettingsFlags(Invocation& in, const char* env_flag);
  absl::StatusOr<v1::ImageSettings> Settings() const;

 private:
  const Invocation& in_;
  v1::ImageSettings settings_;
  std::vector<std::string> env_;
  std::vector<std::string> writable_;
};

absl::StatusOr<provision::Recipe> ReadRecipe(const std::string& path);

// Those that make a session, and provision it.
class CreateFlags {
 public:
  // Unless `alone`, --env and --timeout are a command's, and the session's have longer names.
  explicit CreateFlags(Invocation& in, bool alone = false);

  client::Checkout& checkout() { return checkout_; }
  // Refuses all but one source, on this machine.
  absl::Status CheckLocal() const;
  absl::StatusOr<v1::CreateSessionResponse> Create(client::Client& client,
                                                   const std::string& request_id = "");

 private:
  absl::Status Check() const;
  absl::Status FillRequest();
  absl::StatusOr<v1::CreateSessionResponse> CreateFromSource(client::Client& client);

  const Invocation& in_;
  std::unique_ptr<SettingsFlags> settings_;
  absl::Duration timeout_;
  std::string recipe_;
  std::string snapshots_;
  bool keep_snapshots_ = false;
  bool unsealed_ = false;
  bool open_network_ = false;
  bool shared_loopback_ = false;
  client::Checkout checkout_;
  v1::CreateSessionRequest request_;
  std::string manifest_;
  bool full_tree_ = false;
  bool strict_tree_ = false;
  bool git_ = false;
  uint64_t memory_ = 0;
  double cpus_ = 0;
  uint64_t pids_ = 0;
  uint64_t open_files_ = 0;
  uint64_t tmp_ = 0;
  absl::Duration job_time_;
  absl::Duration lease_;
  absl::Duration grace_;
  absl::Duration job_cpu_;
  uint64_t job_commands_ = 0;
  uint64_t job_output_ = 0;
};

// Connects, makes a session and prints its id. If that cannot reach the user, it closes the session
// again, unless it is `repeatable` and so can be asked for once more.
absl::StatusOr<int> CreateAndPrint(
    const Invocation& in, bool repeatable,
    const std::function<absl::StatusOr<v1::CreateSessionResponse>(client::Client&)>& create);
void NoteWaivers(const v1::CreateSessionResponse& session);

// Those that any command has.
class CommandFlags {
 public:
  explicit CommandFlags(Invocation& in);
  absl::StatusOr<v1::ExecRequest> Request(const std::vector<std::string>& argv) const;

 private:
  const Invocation& in_;
  absl::Duration timeout_;
  std::string cwd_;
  std::vector<std::string> env_;
};

// Those that run a command and take its output.
class ExecFlags {
 public:
  explicit ExecFlags(Invocation& in);

  absl::StatusOr<v1::ExecRequest> Request(const std::vector<std::string>& argv) const;
  // Passes the output through, unless --json was given.
  absl::StatusOr<v1::ExecResponse> Exec(client::Client& client, v1::ExecRequest request) const;

 private:
  const Invocation& in_;
  CommandFlags command_;
  bool stdin_ = false;
  bool raw_ = false;
  std::string log_;
  uint64_t max_log_ = 0;
  uint64_t max_output_ = 0;
  uint64_t returned_output_ = 0;
};

// Says what a command's exit status alone would not, and returns that status.
int Report(const v1::ExecResponse& result);

// Those that shape a patch.
class DiffFlags {
 public:
  explicit DiffFlags(Invocation& in);
  absl::StatusOr<v1::GetDiffRequest> Request() const;

 private:
  std::vector<std::string> excludes_;
  uint64_t max_bytes_ = 0;
};

}  // namespace glovebox::cli
