#include "tests/support/daemon.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "client/source/checkout.h"

namespace glovebox::test {

engine::Engine& RealEngine() {
  static engine::Engine engine(Must(engine::SocketOf(RequiredVariable("GLOVEBOX_TEST_ENGINE"))),
                               absl::Minutes(1));
  return engine;
}

const std::string& DevImage() {
  static const std::string pin = [] {
    const Daemon loader({.image_keys = "allow_add = true"});
    const ProcessResult added =
        loader.Cli({"image", "add", RequiredVariable("GLOVEBOX_TEST_IMAGE")});
    INFO(added.err);
    REQUIRE(added.status == 0);
    return std::string(absl::StripAsciiWhitespace(added.out));
  }();
  return pin;
}

std::vector<engine::Resource> Resources(const engine::Labels& labels) {
  std::vector<engine::Resource> all = Must(RealEngine().List(engine::Kind::kContainer, labels));
  for (engine::Resource& volume : Must(RealEngine().List(engine::Kind::kVolume, labels)))
    all.push_back(std::move(volume));
  return all;
}

Daemon::Daemon(const DaemonOptions& options) : folder_(Must(TempFolder::Create())) {
  REQUIRE(chmod(folder_.path().c_str(), 0711) == 0);  // The engine mounts files from below it.
  const std::string engine =
      options.engine.empty() ? RequiredVariable("GLOVEBOX_TEST_ENGINE") : options.engine;
  Put(config_file(),
      absl::StrCat(options.root_keys, "\nstate_dir = '", folder_.path(), "/state'\nwaivers = [",
                   options.waivers, "]\n[engine]\naddress = '", engine, "'\n", options.engine_keys,
                   "\n[images]\n",
                   options.image_keys ? *options.image_keys : "allow = ['" + DevImage() + "']",
                   "\n", options.more, "\n"));
  Start();
}

Daemon::~Daemon() {
  if (process_) Stop(SIGTERM);
}

void Daemon::Start() {
  const Fd log = Must(Open(folder_.path() + "/log", O_WRONLY | O_CREAT | O_APPEND, 0600));
  // Every daemon gets settings that it must not inherit, and a secret that must not leak.
  const std::vector<std::string> env = {"DOCKER_HOST=unix:///nonexistent/docker.sock",
                                        "DOCKER_API_VERSION=0.1", "DOCKER_CONTEXT=other",
                                        "WORKER_CANARY=canary-value"};
  process_ = Must(Subprocess::Start({{BuildPath("bin/gloveboxd"), "--config", config_file()},
                                     env,
                                     -1,
                                     -1,
                                     log.get(),
                                     log.get()}));
  client_ = Must(client::Client::Connect({address()}));
  const bool answers = Eventually([&] { return client_->ListSessions().ok(); });
  INFO(Log());
  REQUIRE(answers);
}

int Daemon::Stop(int signal) {
  std::optional<Subprocess> process = std::exchange(process_, std::nullopt);
  process->Signal(signal);
  return process->Wait();
}

std::string Daemon::Log() const { return Must(ReadFile(folder_.path() + "/log")); }

std::vector<engine::Resource> Daemon::Owned() const {
  const auto state = nlohmann::json::parse(Must(ReadFile(folder_.path() + "/state/state.json")));
  return Resources({{"ai.codenib.owner", state.at("owner")}});
}

ProcessResult Daemon::Cli(std::vector<std::string> arguments, const std::string& input) const {
  arguments.insert(arguments.begin(), BuildPath("bin/glovebox"));
  return Must(RunProcess(
      {arguments, std::vector<std::string>{"PATH=/usr/bin:/bin", "GLOVEBOX_ADDRESS=" + address()}},
      input));
}

ProcessResult Daemon::Grpcurl(const std::string& address, const std::vector<std::string>& words,
                              const std::string& data) {
  std::vector<std::string> argv = {"grpcurl", "-plaintext"};
  if (!data.empty()) argv.insert(argv.end(), {"-d", data});
  argv.push_back(address);
  argv.insert(argv.end(), words.begin(), words.end());
  return Must(RunProcess({argv}));
}

absl::StatusOr<v1::CreateSessionResponse> Daemon::Create(
    const GitRepo& repo, const v1::CreateSessionRequest& request) const {
  return CreateFromRepository(*client_, {repo.path()}, request);
}

Daemon& SharedDaemon() {
  static Daemon daemon;
  return daemon;
}

}  // namespace glovebox::test
