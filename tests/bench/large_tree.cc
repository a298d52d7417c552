// How the time and memory of a job grow with its tree. docs/performance.md has the method.
#include <iostream>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "tests/support/daemon.h"

namespace glovebox::test {
namespace {

// Of bytes that do not compress, 100 to a folder. Git gets them as a stream, with no work tree.
void Fill(const GitRepo& repo, int files) {
  constexpr size_t kFileBytes = 10'738;  // 100,000 of them are 1 GiB.
  std::mt19937_64 random(static_cast<uint64_t>(files));
  Pipe pipe = Must(MakePipe());
  Subprocess git =
      Must(Subprocess::Start({.argv = {"git", "-C", repo.path(), "-c", "pack.compression=1",
                                       "fast-import", "--quiet", "--depth=0"},
                              .in = pipe.read.get()}));
  Must(WriteAll(pipe.write.get(),
                "commit refs/heads/large\ncommitter t <t@invalid> 0 +0000\ndata 0\n"));
  std::vector<uint64_t> words(kFileBytes / 8 + 1);
  for (int i = 0; i < files; ++i) {
    for (uint64_t& word : words) word = random();
    const absl::string_view content(reinterpret_cast<const char*>(words.data()), kFileBytes);
    Must(WriteAll(pipe.write.get(), absl::StrCat("M 644 inline d", i / 100, "/f", i, "\ndata ",
                                                 kFileBytes, "\n", content, "\n")));
  }
  pipe.write.Close();
  REQUIRE(git.Wait() == 0);
  repo.Git({"symbolic-ref", "HEAD", "refs/heads/large"});
  repo.Git({"config", "core.bare", "true"});
}

double SecondsSince(absl::Time start) { return absl::ToDoubleSeconds(absl::Now() - start); }

TEST_CASE("Large trees") {
  // A child's peak counts what its parent held when it began, so a small parent measures it.
  const char* measure =
      "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
      "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)";
  std::cout
      << "| Files | Create | For each file | Client's peak | Daemon's peak | Diff of 3 edits |\n";
  for (const int files : FullRun() ? std::vector{25'000, 100'000} : std::vector{1000}) {
    const GitRepo repo;
    Fill(repo, files);
    const Daemon daemon;
    absl::Time start = absl::Now();
    const ProcessResult created =
        Must(RunProcess({{"/usr/bin/python3", "-c", measure, BuildPath("bin/glovebox"), "create",
                          "--repo", repo.path(), "--address", daemon.address()}}));
    const double creating = SecondsSince(start);
    INFO(created.err);
    REQUIRE(created.status == 0);
    const std::string id = created.out.substr(0, created.out.find('\n'));
    CHECK(daemon
              .Cli({"exec", id, "--", "sh", "-c",
                    "rm d0/f0 d1/f100; touch new; find . -type f | wc -l"})
              .out == absl::StrCat(files - 1, "\n"));
    start = absl::Now();
    CHECK_THAT(daemon.Cli({"diff", id, "--stat"}).out, Catch::Contains("3 files changed"));
    const double diffing = SecondsSince(start);
    const std::string status = Must(ReadFile(absl::StrCat("/proc/", daemon.pid(), "/status")));
    std::cout << created.err
              << absl::StrFormat(
                     "| %d | %.1f s | %.0f us | %d MiB | %d MiB | %.2f s |\n", files, creating,
                     creating * 1e6 / files, std::stoi(created.out.substr(id.size())),
                     std::stoi(status.substr(status.find("VmHWM:") + 6)) / 1024, diffing);
  }
}

}  // namespace
}  // namespace glovebox::test
