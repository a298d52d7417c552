// glovebox-runsc: the OCI runtime that an engine calls for gVisor. It passes each call on to runsc,
// which sets no limits when it is rootless; so it starts each sandbox in a systemd scope that has
// them. The daemon reads that scope back, and trusts nothing here.

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

namespace {

using nlohmann::json;
using Words = std::vector<std::string>;

std::string Runsc() {
  const auto beside = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "runsc";
  return std::filesystem::exists(beside) ? beside : "runsc";
}

// runsc refuses every call with EPERM, but the C library falls back from clone3 only on ENOSYS.
// So the profile lets it through, and init's own filter gives that answer.
void LeaveClone3ToInit(json& config) {
  if (!config.contains("/linux/seccomp/syscalls"_json_pointer)) return;
  for (json& rule : config["linux"]["seccomp"]["syscalls"]) {
    if (rule["names"] == json::array({"clone3"}))
      rule = {{"names", {"clone3"}}, {"action", "SCMP_ACT_ALLOW"}};
  }
}

Words InScope(const json& config, const std::string& id) {
  const json linux_part = config.value("linux", json::object());
  const std::string cgroup = linux_part.value("cgroupsPath", "");  // With systemd, SLICE:docker:ID.
  const auto limit = [&](const char* path) {
    return linux_part.value(json::json_pointer(path), int64_t{0});
  };
  Words words;
  const auto set = [&](const char* name, int64_t value, const char* unit = "") {
    words.push_back(std::string("--property=") + name + "=" + std::to_string(value) + unit);
  };
  if (const int64_t memory = limit("/resources/memory/limit"); memory > 0) {
    set("MemoryMax", memory);
    set("MemorySwapMax", 0);
  }
  if (const int64_t quota = limit("/resources/cpu/quota"), period = limit("/resources/cpu/period");
      quota > 0 && period > 0)
    set("CPUQuota", quota * 100 / period, "%");
  if (const int64_t tasks = limit("/resources/pids/limit"); tasks > 0) set("TasksMax", tasks);
  if (words.empty() || cgroup.find(':') == std::string::npos) return {};
  const std::string slice = cgroup.substr(0, cgroup.find(':'));
  words.insert(words.begin(),
               {"systemd-run", slice.starts_with("user") ? "--user" : "--system", "--scope",
                "--quiet", "--collect", "--slice=" + slice, "--unit=docker-" + id + ".scope"});
  return words;
}

void Copy(int from, int to) {
  std::vector<char> buffer(size_t{1} << 16U);
  for (ssize_t size = 0; (size = read(from, buffer.data(), buffer.size())) > 0;) {
    for (ssize_t done = 0, count = 0; done < size; done += count) {
      if ((count = write(to, buffer.data() + done, size - done)) < 0) return;
    }
  }
}

// gVisor lets a command open init's pipes again through /proc/1/fd, and so speak as init. A socket
// cannot be opened that way, so init gets two of those, and a child relays them to the pipes.
void HideStreams() {
  std::array<int, 2> in{};
  std::array<int, 2> out{};
  const bool made = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, in.data()) == 0 &&
                    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, out.data()) == 0;
  const pid_t child = made ? fork() : -1;
  if (child == 0) {
    for (const int fd : {in[0], out[0], STDERR_FILENO}) close(fd);
    std::signal(SIGPIPE, SIG_IGN);
    std::thread([&] {
      Copy(STDIN_FILENO, in[1]);
      close(in[1]);
    }).detach();
    Copy(out[1], STDOUT_FILENO);
    _exit(0);
  }
  if (child < 0 || dup2(in[0], STDIN_FILENO) < 0 || dup2(out[0], STDOUT_FILENO) < 0)
    throw std::runtime_error(std::string("cannot relay its streams: ") + std::strerror(errno));
}

void Run(const Words& given) {
  Words argv;
  const auto bundle = std::find(given.begin(), given.end(), "--bundle");
  if (std::find(given.begin(), bundle, "create") != bundle && given.end() - bundle > 2) {
    const std::string path = bundle[1] + "/config.json";
    json config = json::parse(std::ifstream(path));
    LeaveClone3ToInit(config);
    std::ofstream(path) << config;
    argv = InScope(config, given.back());
    HideStreams();
  }
  argv.insert(argv.end(),
              {Runsc(), "--ignore-cgroups", "--network=none", "--oci-seccomp", "--overlay2=none"});
  argv.insert(argv.end(), given.begin(), given.end());
  std::vector<char*> pointers(argv.size() + 1);
  std::transform(argv.begin(), argv.end(), pointers.begin(),
                 [](std::string& word) { return word.data(); });
  execvp(pointers[0], pointers.data());
  throw std::runtime_error("cannot run " + argv[0] + ": " + std::strerror(errno) + "; install it");
}

}  // namespace

int main(int argc, char** argv) {
  const Words given(argv + 1, argv + argc);
  try {
    Run(given);
  } catch (const std::exception& error) {
    std::cerr << "glovebox-runsc: " << error.what() << "\n";
    // The engine takes a runtime's error from this file.
    if (const auto log = std::find(given.begin(), given.end(), "--log"); given.end() - log > 1)
      std::ofstream(log[1], std::ios::app)
          << json{{"level", "error"}, {"msg", error.what()}} << "\n";
  }
  return 1;
}
