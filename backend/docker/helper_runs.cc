#include "backend/docker/helper_runs.h"

#include <future>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "backend/base/errors.h"
#include "backend/base/paths.h"
#include "backend/base/text_fields.h"
#include "backend/docker/command_run.h"

namespace glovebox::docker {
namespace {

class Unobserved : public RunObserver {
 public:
  absl::Status Admit(const Deadline& /*deadline*/) override { return absl::OkStatus(); }
  void Starting() override {}
  void Input(absl::string_view /*bytes*/) override {}
  void Output(Stream /*stream*/, absl::string_view /*bytes*/) override {}
  void Progress(absl::Duration /*cpu_time*/) override {}
  void Relay(Segment /*segment*/) override {}
  void Finished(absl::StatusOr<v1::ExecResponse>& /*result*/) override {}
};

constexpr size_t kMostMessageBytes = 4096;

}  // namespace

std::shared_ptr<RunObserver> NoObserver() { return std::make_shared<Unobserved>(); }

Command HelperCommand(std::vector<std::string> words, absl::Duration timeout) {
  Command command;
  command.argv = std::move(words);
  command.argv.insert(command.argv.begin(), kInitPath);
  command.cwd = "/";
  command.timeout = timeout;
  command.max_output_bytes = uint64_t{1} << 20U;
  return command;
}

absl::StatusOr<v1::ExecResponse> Follow(Run& run, const OutputSink& sink,
                                        const Deadline& deadline) {
  const absl::Cleanup stop = [&] {
    run.Cancel();
    run.Wait(Deadline::Never()).IgnoreError();
  };
  while (true) {
    GB_ASSIGN_OR_RETURN(std::optional<OutputChunk> chunk, run.NextOutput(deadline));
    if (!chunk) return run.Wait(deadline);
    GB_RETURN_IF_ERROR(sink(*std::move(chunk)));
  }
}

absl::StatusOr<v1::ExecResponse> RunIn(Container& container, Command command,
                                       const Options& options, const OutputSink& sink,
                                       const Deadline& deadline) {
  CommandRun run(std::move(command), NoObserver());
  const std::future<void> driver =
      std::async(std::launch::async, [&] { run.DriveIn(container, options.stop_grace); });
  return Follow(run, sink, deadline);
}

Command ReadCommand(const v1::ReadFileRequest& request, absl::Duration timeout) {
  Command command =
      HelperCommand({"read", PathOf(request), absl::StrCat(request.offset()),
                     absl::StrCat(request.limit()), absl::StrCat(request.max_bytes())},
                    timeout);
  command.max_output_bytes = request.max_bytes() + 2 * kMostMessageBytes;
  command.only_reads = true;
  return command;
}

absl::Status FollowRead(Run& run, const Deadline& deadline,
                        const MessageSink<v1::ReadFileResponse>& sink) {
  std::string failure;
  bool first = true;
  const OutputSink relay = [&](OutputChunk chunk) {
    if (chunk.stream == Stream::kStderr) {
      failure = (failure + chunk.bytes).substr(0, kMostMessageBytes);
      return absl::OkStatus();
    }
    v1::ReadFileResponse part;
    if (std::exchange(first, false)) {
      // It is written at once, so it arrives whole.
      const size_t end = chunk.bytes.find('\n');
      const std::pair<std::string, std::string> words =
          absl::StrSplit(chunk.bytes.substr(0, end), ' ');
      uint64_t size = 0;
      uint64_t remaining = 0;
      if (!absl::SimpleAtoi(words.first, &size) || !absl::SimpleAtoi(words.second, &remaining))
        return Nonsense();
      part.set_file_size(size);
      part.set_remaining_lines(remaining);
      chunk.bytes.erase(0, end + 1);
    }
    part.set_content(std::move(chunk.bytes));
    return sink(std::move(part));
  };
  GB_ASSIGN_OR_RETURN(const v1::ExecResponse result, Follow(run, relay, deadline));
  if (result.exit_code() == 0) return first ? Nonsense() : absl::OkStatus();
  if (result.outcome() == v1::OUTCOME_TIMED_OUT)
    return Error(Reason::kDeadline,
                 "the read took too long; read less, or raise the limit `file_timeout`");
  if (result.outcome() == v1::OUTCOME_CANCELLED)
    return Error(Reason::kCancelled, "the read was cancelled");
  const std::pair<std::string, std::string> said = absl::StrSplit(failure, absl::MaxSplits(' ', 1));
  return ErrorNamed(said.first, Printable(said.second));
}

}  // namespace glovebox::docker
